"""Build the site with ``sphinx-build -W docs site``."""

import fastbp

project = "fastbp"
release = fastbp.__version__
copyright = "The fastbp developers"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
default_role = "code"
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_mock_imports = ["torch"]
autodoc_typehints = "none"
# Shapes such as (n, n_inputs) in a type are prose, not references.
napoleon_use_param = napoleon_use_rtype = False
