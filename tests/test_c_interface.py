import copy
import ctypes
import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from compilers import STRICT, compile_with
from helpers import LOSSES, assert_close, random_problem, tolerance_for
from portable import MODELS, model_and_rows, outputs

import fastbp

NOT_FINITE, BAD_ARGUMENT = 1, 3
KINDS = {None: 0, "squared": 1, "huber": 2, "cross_entropy": 3}


def call(function, handle, x, shape, status=0):
    x, result = np.array(x, np.float64), np.zeros(shape)
    assert function(handle.state, x.ctypes, result.ctypes) == status
    return result


def predict(handle, x, status=0):
    return call(handle.predict, handle, x, handle.n_outputs, status)


def jacobian(handle, x, status=0):
    return call(handle.jacobian, handle, x, (handle.n_outputs, handle.n_inputs), status)


def gradient(net, X, y, *, weights=None, sample_weight=None, kind=0, threshold=1.0, status=0):
    handle, loss, result = net.ctypes, ctypes.c_double(), np.zeros(len(net.weights))
    w, X_, y_, s = (
        None if a is None else np.array(a, np.float64).ctypes
        for a in (weights, X, y, sample_weight)
    )
    outcome = ctypes.byref(loss), result.ctypes
    assert handle.gradient(handle.state, w, len(X), X_, y_, s, kind, threshold, *outcome) == status
    return loss.value, result


@pytest.mark.parametrize("name", MODELS)
def test_rows_agree_with_python(name, isa, dtype):
    model, X = model_and_rows(name, dtype)
    handle = model.ctypes
    assert_close([predict(handle, x) for x in X], outputs(model, X), tolerance_for(dtype))
    assert_close([jacobian(handle, x) for x in X], model.jacobian(X), tolerance_for(dtype))


@pytest.mark.parametrize("output", ["linear", "softmax"])
def test_a_network_too_wide_for_the_stack(output):
    net, X, _ = random_problem([3, 2500, 600], 2, output=output)
    for model in (net, fastbp.Ensemble([net, net])):
        assert_close(predict(model.ctypes, X[0]), net.predict(X[0]), 1e-12)
        assert_close(jacobian(model.ctypes, X[0]), net.jacobian(X[0]), 1e-11)


@pytest.mark.parametrize(
    ("output", "loss"),
    [*(pair for pair in LOSSES if pair[1] in KINDS), ("linear", None), ("softmax", None)],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_gradient_agrees_with_python(output, loss, weighted, isa, dtype):
    net, X, y = random_problem([4, 7, 3], 1100, output=output, bypass=True, dtype=dtype)
    y[3] = y[5, 1] = np.nan
    weights = np.arange(1100) % 4 * 1e30 if weighted else None
    chosen = fastbp.Huber(0.3) if loss == "huber" else loss
    wanted = net.gradient(X, y, loss=chosen, sample_weight=weights)
    found = gradient(net, X, y, sample_weight=weights, kind=KINDS[loss], threshold=0.3)
    for part in range(2):
        assert_close(found[part], wanted[part], tolerance_for(dtype))


def test_gradient_at_other_weights_leaves_the_network_alone(dtype):
    net, X, y = random_problem([4, 7, 2], 50, dtype=dtype)
    other, before = net.copy(), net.weights.copy()
    other.weights *= 0.5
    found = gradient(net, X, y, weights=other.weights)[1]
    assert_close(found, other.normal_equations(X, y)[1], 1e-12)
    np.testing.assert_array_equal(net.weights, before)


def test_the_loss_alone():
    net, X, y = random_problem([4, 7, 2], 50)
    handle, loss = net.ctypes, np.zeros(1)
    rows = len(X), X.ctypes, y.ctypes, None
    assert handle.gradient(handle.state, None, *rows, 0, 0, loss.ctypes, None) == 0
    assert_close(loss[0], net.gradient(X, y)[0], 1e-13)


@pytest.mark.parametrize(
    "arguments",
    [
        {"kind": 9},
        {"kind": 3},
        {"kind": 2, "threshold": 0},
        {"sample_weight": [1, -1]},
        {"sample_weight": [0, 0]},
        {"sample_weight": [1, np.nan]},
    ],
)
def test_bad_arguments_give_a_status_and_nan(arguments):
    net, X, y = random_problem([2, 3, 1], 2)
    loss, result = gradient(net, X, y, status=BAD_ARGUMENT, **arguments)
    assert np.isnan([loss, *result]).all()


def test_labels_and_no_rows_are_bad_arguments():
    net, X, y = random_problem([2, 3, 1], 2, output="logistic")
    gradient(net, X, y + 2, status=BAD_ARGUMENT)
    gradient(net, X[:0], y[:0], status=BAD_ARGUMENT)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["small", "classifier"])
def test_an_input_that_is_not_finite_never_gives_a_number(name, bad):
    model, X = model_and_rows(name)
    X[0, 1] = bad
    assert np.isnan(predict(model.ctypes, X[0], NOT_FINITE)).all()
    assert np.isnan(jacobian(model.ctypes, X[0], NOT_FINITE)).all()
    if name == "small":
        assert np.isnan(gradient(model, X, X[:, 0], status=NOT_FINITE)[1]).all()


def test_the_next_call_sees_new_weights_and_scaling():
    net, X, y = random_problem([3, 4, 1], 30)
    handle = net.ctypes
    net.weights = -net.weights
    net.set_scaling(2 * X, y)
    fastbp.train(net, X, y, max_iter=2)
    np.testing.assert_array_equal(predict(handle, X[0]), net.predict(X[0]))


@pytest.mark.parametrize("name", ["small", "ensemble"])
@pytest.mark.parametrize("kind", ["ctypes", "capsule"])
def test_a_handle_keeps_its_model_alive_and_no_longer(name, kind):
    model = model_and_rows(name)[0]
    handle, watch = getattr(model, kind), weakref.ref(model)
    del model
    gc.collect()
    assert watch() is not None
    del handle
    assert watch() is None


def test_the_state_lasts_as_long_as_the_model_and_is_not_copied():
    net = fastbp.Network([2, 3, 1])
    state = net.ctypes.state
    for other in (net.copy(), copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
        assert other.ctypes.state != state == net.ctypes.state


def test_an_ensemble_has_no_gradient():
    handle = model_and_rows("ensemble")[0].ctypes
    assert (handle.gradient, handle.n_weights) == (None, 0)


def test_many_threads_share_one_model():
    net, X, y = random_problem([6, 200, 200, 3], 64)
    handle = net.ctypes

    def work(row):
        parts = (
            predict(handle, X[row]),
            jacobian(handle, X[row]),
            gradient(net, X[row:], y[row:])[1],
        )
        return np.concatenate(parts, axis=None)

    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_array_equal(list(pool.map(work, range(64))), list(map(work, range(64))))


CALLER = """
#include <fastbp.h>
int call(const fastbp_model *model, const double *x, double *y);
int call(const fastbp_model *model, const double *x, double *y)
{
    if (model->version != FASTBP_INTERFACE_VERSION || model->n_inputs != 8) return -1;
    return model->predict(model->state, x, y);
}
"""


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_plain_c_calls_through_the_header(tmp_path, compiler):
    source, target = tmp_path / "caller.c", tmp_path / "caller.so"
    source.write_text(CALLER)
    include = f"-I{fastbp.get_include()}"
    compile_with(compiler, *STRICT, include, "-shared", "-fPIC", source, "-o", target)
    net, X = model_and_rows("small")
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(net.capsule, b"fastbp.model")
    y = np.zeros(1)
    assert ctypes.CDLL(str(target)).call(ctypes.c_void_p(pointer), X[0].ctypes, y.ctypes) == 0
    np.testing.assert_array_equal(y, net.predict(X[0]))
