"""Build with `python setup.py build_ext --inplace`, then run `python run.py`."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

import fastbp

extension = Extension("pendulum", ["pendulum.pyx"], include_dirs=[fastbp.get_include()])
# Cython finds the .pxd by itself, except in an editable install.
packages = str(Path(fastbp.__file__).parents[1])
setup(name="pendulum", py_modules=[], ext_modules=cythonize(extension, include_path=[packages]))
