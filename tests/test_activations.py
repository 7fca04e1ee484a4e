"""The accuracy of the vectorised activations, and what they do with extreme values."""

from functools import cache

import mpmath
import numpy as np
import pytest

import fastbp

EXACT = {
    "tanh": mpmath.tanh,
    "logistic": lambda x: 1 / (1 + mpmath.exp(-x)),
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
    "silu": lambda x: x / (1 + mpmath.exp(-x)),
    "sin": mpmath.sin,
    "relu": lambda x: max(x, 0),
    "linear": lambda x: x,
}
#: The bounds that docs/architecture.md states.
ULPS = {"tanh": 4, "logistic": 3, "softplus": 4, "silu": 4, "sin": 3, "relu": 0, "linear": 0}


def unit(activation, dtype, weight=1.0):
    one, zero = np.ones((1, 1), dtype), np.zeros(1, dtype)
    return fastbp.Network.from_arrays([(one * weight, zero), (one, zero)], activation=activation)


@cache
def exact_values(activation, dtype):
    """Points, and the function there as a sum of two doubles."""
    random = np.random.default_rng(0)
    sizes = 10 ** random.uniform(-20, 9 if activation == "sin" else 1.8, 1500)
    x = np.r_[random.uniform(-1, 1, 3000), random.uniform(-20, 20, 2000), sizes, -sizes]
    x = x.astype(dtype)
    with mpmath.workprec(110):
        exact = [EXACT[activation](mpmath.mpf(float(value))) for value in x]
        return x, np.array(exact, float), np.array([v - float(v) for v in exact], float)


@pytest.mark.parametrize("activation", EXACT)
def test_error_in_ulps(isa, dtype, activation):
    x, high, low = exact_values(activation, dtype)
    error = np.abs(unit(activation, dtype).predict(x)[:, 0] - high - low)
    assert (error / np.spacing(np.abs(high).astype(dtype))).max() <= ULPS[activation]


@pytest.mark.parametrize(
    ("activation", "low", "high"),
    [
        ("tanh", -1, 1),
        ("logistic", 0, 1),
        ("softplus", 0, 1e30),
        ("silu", 0, 1e30),
        ("relu", 0, 1e30),
    ],
)
@pytest.mark.parametrize("repeats", [1, 40])
def test_huge_inputs_saturate(isa, dtype, activation, low, high, repeats):
    found = unit(activation, dtype).predict([-1e30, 1e30] * repeats)[:, 0]
    np.testing.assert_allclose(found, [low, high] * repeats, rtol=1e-6)


@pytest.mark.parametrize("activation", EXACT)
@pytest.mark.parametrize("output", ["linear", "logistic", "softmax"])
@pytest.mark.parametrize("n_rows", [1, 40])
def test_nan_stays_nan(isa, dtype, activation, output, n_rows):
    net = fastbp.Network([2, 3, 2], activation=activation, output=output, dtype=dtype)
    net.weights[0] = np.nan
    X, y = np.ones((n_rows, 2)), np.full((n_rows, 2), 0.5)
    assert np.isnan(net.predict(X)).all()
    assert np.isnan(net.gradient(X, y)[0])
    assert np.isnan(net.gradient(X, y, loss="huber")[0])


def test_tanh_is_odd_and_within_one(isa, dtype):
    x = np.linspace(0, 25, 20_001).astype(dtype)
    found = unit("tanh", dtype).predict(x)
    assert found.max() == 1
    assert np.array_equal(unit("tanh", dtype).predict(-x), -found)


def test_the_logistic_keeps_its_slope_in_both_tails(isa, dtype):
    x = np.r_[np.linspace(-80, 80, 321), -1e30, 1e30].astype(dtype)
    tail = np.exp(-np.abs(x.astype(float)))
    found = unit("logistic", dtype).jacobian(x).ravel()
    np.testing.assert_allclose(found, tail / (1 + tail) ** 2, rtol=8 * np.finfo(dtype).eps)
