"""One row through the C interface, from a loop that Numba compiles."""

import numba
import numpy as np
import pytest

import fastbp
from bench.jobs import Job

ROWS = 1000


def row_by_row(model, member, dependent=False):
    """The time of one call. If `dependent`, each call waits for the last, as in an ODE."""
    handle = model.ctypes
    function, state = getattr(handle, member), handle.state
    X = np.random.default_rng(0).standard_normal((ROWS, handle.n_inputs))
    out = np.zeros(handle.n_outputs * handle.n_inputs)

    @numba.njit
    def run(X, out):
        for x in X:
            if dependent:
                x[0] = out[0]
            function(state, x.ctypes, out.ctypes)

    return Job(lambda: (run(X, out), handle)).scaled(1 / ROWS)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("calls", ["independent", "dependent"])
def test_c_predict(compare, calls, dtype):
    net = fastbp.Network([8, 16, 1], dtype=dtype)
    compare(row_by_row(net, "predict", calls == "dependent"), calls=50, limit=100e-9)


def test_c_jacobian(compare):
    compare(row_by_row(fastbp.Network([8, 16, 1]), "jacobian"), calls=50, limit=100e-9)


def test_c_predict_ensemble_of_5(compare):
    model = fastbp.Ensemble([fastbp.Network([8, 16, 1], seed=seed) for seed in range(5)])
    compare(row_by_row(model, "predict"), calls=20)
