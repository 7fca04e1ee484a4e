"""Building a network, and its weights, scaling and arrays."""

import numpy as np
import pytest
from helpers import assert_close, random_problem, smooth, trained
from reference import ACTIVATIONS, OUTPUTS

import fastbp
from fastbp import Network


def by_hand(net, layers, X):
    values = X
    for (W, b), name in zip(layers, [*net.activation, "linear"], strict=False):
        values = ACTIVATIONS[name][0](values @ W + b)
    return OUTPUTS[net.output](values + X @ layers[-1][0] if net.bypass else values)


@pytest.mark.parametrize("sizes", [[3, 2], [3, 4, 2], [3, 4, 5, 2]])
@pytest.mark.parametrize("bypass", [False, True])
@pytest.mark.parametrize("output", OUTPUTS)
def test_arrays_applied_by_hand_equal_predict(sizes, bypass, output):
    net, X, _ = random_problem(sizes, 20, bypass=bypass, output=output)
    layers = net.to_arrays()
    assert (layers[-1][1] is None) == bypass
    assert_close(by_hand(net, layers, X), net.predict(X), 1e-13)
    twin = Network.from_arrays(layers, output=output)
    assert twin.scaling is None
    assert_close(twin.predict(X), net.predict(X), 1e-13)


def test_a_scaled_float32_network_keeps_its_digits_at_a_large_offset():
    X, y = smooth()
    net = Network([3, 5, 1], dtype="float32")
    net.set_scaling(X + 1e6, y)
    assert_close(by_hand(net, net.to_arrays(), X + 1e6), net.predict(X + 1e6), 1e-5)
    rounded = (X + 1e6).astype(np.float32)
    assert_close(net.predict(rounded), net.predict(rounded.astype(float)), 1e-5)


def test_the_weights_are_each_layers_matrix_then_bias_then_the_bypass():
    layers = [([[1, 2], [3, 4]], [5, 6]), ([[7], [8]], [9]), ([[10], [11]], None)]
    net = Network.from_arrays(layers)
    assert net.weights.tolist() == list(range(1, 12))
    assert (net.sizes, net.bypass, net.dtype) == ((2, 2, 1), True, np.float64)


def test_from_arrays_takes_its_dtype_and_keeps_its_function_through_training():
    net = Network.from_arrays(Network([3, 4, 1], dtype="float32").to_arrays())
    X, y = smooth()
    before = net.predict(X)
    fastbp.train(net, X, y, max_iter=0)
    assert before.dtype == np.float32
    assert net.scaling is None
    assert np.array_equal(net.predict(X), before)


def test_train_scales_only_a_network_that_nobody_has_touched():
    X, y = smooth()
    touched = Network([3, 4, 1])
    touched.weights[0] = 1
    fastbp.train(touched, X, y, max_iter=1)
    assert touched.scaling is None
    net, _ = trained(X, y)
    scaling = net.scaling
    assert_close(scaling.x_gain, 1 / X.std(axis=0), 1e-13)
    assert_close(scaling.y_offset, [y.mean()], 1e-13)
    fastbp.train(net, 2 * X, y + 1, max_iter=1)
    assert net.scaling == scaling


def test_assigning_weights_copies_in_place():
    net = Network([2, 1])
    view, new = net.weights, np.array([1.0, 2.0, 3.0])
    net.weights = new
    new[0] = 9
    assert view.tolist() == [1, 2, 3]
    assert net.predict([1, 1]) == 6
    net.weights[:] = 0
    assert net.predict([1, 1]) == 0
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        net.weights = [1.0]


def test_shapes_of_predictions():
    net, single = Network([3, 4, 2]), Network([1, 4, 1])
    assert net.predict(np.zeros(3)).shape == (2,)
    assert net.predict(np.zeros((0, 3))).shape == (0, 2)
    assert net.jacobian(np.zeros((0, 3))).shape == (0, 2, 3)
    assert net.jacobian(np.zeros(3)).shape == (2, 3)
    assert single.predict(np.zeros(1)).shape == single.predict(0.5).shape == (1, 1)
    assert single.predict(np.zeros(7)).shape == (7, 1)


@pytest.mark.parametrize("n_rows", [2, 50])
def test_predict_fills_out(dtype, n_rows):
    net, X, _ = random_problem([3, 4, 2], n_rows)
    for out in (np.empty((n_rows, 2), dtype), np.empty((4, n_rows), dtype)[::2].T):
        assert net.predict(X, out=out) is out
        assert_close(out, net.predict(X), 1e-6)
    read_only = np.broadcast_to(0.0, (n_rows, 2))
    for out in (np.empty((n_rows, 3)), np.empty((n_rows, 2), int), read_only, [0.0]):
        with pytest.raises(ValueError, match="out must be"):
            net.predict(X, out=out)


def test_out_may_overlap_the_inputs():
    net, X, _ = random_problem([3, 4, 3], 500)
    wanted = net.predict(X[:-100])
    assert np.array_equal(net.predict(X[:-100], out=X[100:]), wanted)


def test_seeds():
    first, again, other = (Network([3, 4, 1], seed=seed).weights for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("sizes", "options", "message"),
    [
        ([3], {}, "List the inputs"),
        (10, {}, "List the inputs"),
        ([3, 0, 1], {}, "at least 1"),
        ([3, 2.5, 1], {}, "whole number"),
        ([3, 2, 1], {"activation": "tansig"}, "Choose from"),
        ([3, 2, 1], {"activation": ["tanh", "relu"]}, "2 names for 1"),
        ([3, 1], {"output": "softmax"}, "logistic"),
        ([3, 1], {"dtype": "int32"}, "float32"),
    ],
)
def test_bad_networks(sizes, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Network(sizes, **options)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([], "pairs"),
        ([(np.ones((2, 3)), np.ones(2))], "b of layer 0"),
        ([(np.ones((2, 3)), np.ones(3)), (np.ones((1, 3)), np.ones(1))], "W of layer 1"),
        ([(np.full((1, 1), np.nan), np.ones(1))], "NaN"),
    ],
)
def test_bad_arrays(layers, message):
    with pytest.raises(ValueError, match=message):
        Network.from_arrays(layers)
