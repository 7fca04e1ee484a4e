"""Checks an installed fastbp, with no optional package: its files, and a first session."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

import fastbp

checkout, package = Path(__file__).resolve().parents[1], Path(fastbp.__file__).resolve().parent
assert package != checkout / "fastbp", "This is the checkout, not an installed package."
for name in ("include/fastbp.h", "__init__.pxd", "py.typed", "_core/runtime.pyi"):
    assert (package / name).is_file(), f"{name} was not installed."
fastbp.show_config()

with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    X = np.random.default_rng(0).uniform(-1, 1, (20_000, 2))
    net = fastbp.Network([2, 12, 1])
    assert fastbp.train(net, X, np.sin(X[:, 0]) * X[:, 1], max_iter=30).loss < 1e-4
    net.save("net.npz")
    assert np.array_equal(fastbp.load("net.npz").predict(X), net.predict(X))
    fastbp.export.to_c(net, "net.c")
    os.chdir(checkout)  # Windows cannot remove the current folder
print(f"Passed on Python {sys.version.split()[0]} with NumPy {np.__version__}.")
