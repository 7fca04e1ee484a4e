"""Small problems and comparisons that many tests share."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import fastbp

ROOT = Path(__file__).resolve().parents[1]
#: AddressSanitizer reserves terabytes, so no cap on memory can be set.
SANITIZED = "asan" in os.environ.get("LD_PRELOAD", "")
#: What every limit on time is multiplied by.
SLOWDOWN = 20 if SANITIZED else 1
METHODS = ["lm", "sgd", "adam", "rprop", "cg", "scg", "lbfgs"]
LOSSES = [
    ("linear", "squared"),
    ("linear", "huber"),
    ("logistic", "squared"),
    ("logistic", "huber"),
    ("logistic", "cross_entropy"),
    ("softmax", "squared"),
    ("softmax", "huber"),
    ("softmax", "cross_entropy"),
]


def assert_close(found, wanted, tolerance):
    """Relative to the largest wanted value."""
    assert np.shape(found) == np.shape(wanted)
    scale = max(float(np.abs(wanted).max()), 1e-300)
    np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * scale, equal_nan=False)


def tolerance_for(dtype):
    return 5e-5 if np.dtype(dtype) == np.float32 else 1e-12


def random_problem(sizes, n_rows, seed=0, **options):
    """A scaled network with no zero weight, inputs, and targets that suit its output."""
    random = np.random.default_rng(seed)
    net = fastbp.Network(sizes, seed=seed, **options)
    net.weights += 0.3 * random.standard_normal(len(net.weights)) / np.sqrt(max(sizes))
    X = (3 + 2 * random.standard_normal((n_rows + 2, sizes[0]))).astype(net.dtype)
    y = {
        "linear": lambda shape: 5 + 3 * random.standard_normal(shape),
        "logistic": random.random,
        "softmax": lambda shape: random.dirichlet(np.ones(shape[1]), shape[0]),
    }[net.output]((n_rows + 2, sizes[-1])).astype(net.dtype)
    net.set_scaling(X, y)
    return net, X[:n_rows], y[:n_rows]


def smooth(n_rows=200, noise=0.05, seed=0):
    """A smooth function of three inputs."""
    random = np.random.default_rng(seed)
    X = random.uniform(-1, 1, (n_rows, 3))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + noise * random.standard_normal(n_rows)


def trained(X, y, hidden=(6,), **options):
    """A new network after a few iterations, and the report."""
    n_outputs = 1 if np.ndim(y) == 1 else np.shape(y)[1]
    net = fastbp.Network([np.shape(X)[1], *hidden, n_outputs])
    return net, fastbp.train(net, X, y, **{"max_iter": 10} | options)


def rmse(found, wanted):
    return float(np.sqrt(np.mean((np.ravel(found) - np.ravel(wanted)) ** 2)))


def run_python(code, *, cwd, check=True, **environment):
    """Run code in a new interpreter that imports the same fastbp."""
    paths = os.pathsep.join([str(Path(fastbp.__file__).parents[1]), str(ROOT / "tests")])
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": paths} | environment,
        capture_output=True,
        text=True,
        timeout=300 * SLOWDOWN,
    )
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


def data_file(*parts):
    """A public data file, which is not part of the project. Skips the test where it is absent."""
    path = Path(os.environ.get("FASTBP_DATA", ROOT.parent / "shared" / "data"), *parts)
    if not path.exists():
        pytest.skip(f"{'/'.join(parts)} is not in FASTBP_DATA")
    return path


def data_table(folder, name, n_targets=1):
    table = np.loadtxt(data_file(folder, f"{name}.csv"), delimiter=",", skiprows=1)
    return table[:, :-n_targets], table[:, -n_targets:]
