"""Outputs and derivatives against the NumPy reference and finite differences."""

import numpy as np
import pytest
from helpers import LOSSES, assert_close, random_problem, tolerance_for
from hypothesis import given
from hypothesis import strategies as st
from reference import ACTIVATIONS, Reference, differences

import fastbp
from fastbp._core.cholesky import Cholesky
from fastbp._losses import Loss
from fastbp.training.rows import RowProblem

EDGES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65]


def check_all(net, X, y, loss="squared", sample_weight=None):
    tolerance, reference = tolerance_for(net.dtype), Reference(net)
    options = {"loss": loss, "sample_weight": sample_weight}
    assert_close(net.predict(X), reference.predict(X), tolerance)
    assert_close(net.predict(X[:1]), reference.predict(X)[:1], 20 * tolerance)

    by_weights, by_inputs = reference.jacobians(X)
    dy = np.random.default_rng(0).standard_normal((len(X), net.n_outputs))
    assert_close(net.jacobian(X), by_inputs, tolerance)
    weight_gradient, input_gradient = net.backward(X, dy)
    assert_close(weight_gradient, np.einsum("ro,row->w", dy, by_weights), tolerance)
    assert_close(input_gradient, np.einsum("ro,roi->ri", dy, by_inputs), tolerance)

    wanted = reference.normal_equations(X, y, **options)
    for found, part in zip(net.gradient(X, y, **options), wanted, strict=False):
        assert_close(found, part, tolerance)
    for found, part in zip(net.normal_equations(X, y, **options), wanted, strict=True):
        assert_close(found, part, 1e-12)

    problem = RowProblem(net, net._read(X, y, sample_weight), Loss(loss), 2)
    matrix, direction = np.zeros_like(wanted[2]), np.cos(np.arange(len(net.weights)))
    problem.gram(net.weights, None, matrix)
    assert_close(np.triu(matrix), np.triu(wanted[2]), tolerance)
    product = problem.gauss_newton_product(net.weights, None, direction)
    assert_close(product, wanted[2] @ direction, 4 * tolerance)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("sizes", [[3, 7, 1], [5, 17, 9, 3]])
def test_every_activation(isa, dtype, activation, sizes):
    check_all(*random_problem(sizes, 77, activation=activation, dtype=dtype, bypass=True))


def test_rows_around_the_lane_tile_and_batch_edges(isa, dtype):
    for n_rows in [*EDGES, 127, 129, 255, 256, 257, 511, 512, 513, 2049]:
        check_all(*random_problem([3, 5, 2], n_rows, dtype=dtype))


def test_widths_around_the_lane_and_sweep_edges(isa, dtype):
    for width in [*EDGES, 128, 129, 130]:
        check_all(*random_problem([width, 2, 1], 37, dtype=dtype))
        check_all(*random_problem([2, width, 2], 37, dtype=dtype))
        check_all(*random_problem([1, 2, width], 19, dtype=dtype))
    check_all(*random_problem([2, 2, 300, 1], 70, dtype=dtype))
    check_all(*random_problem([20, 19, 18, 2], 70, dtype=dtype))


@pytest.mark.parametrize(("output", "loss"), LOSSES)
@pytest.mark.parametrize("hidden", [[], [6], [4, 5]])
def test_every_loss_with_weights_and_missing_cells(isa, dtype, output, loss, hidden):
    for n_outputs in [1, 2, 5][output == "softmax" :]:
        net, X, y = random_problem([3, *hidden, n_outputs], 70, output=output, dtype=dtype)
        weights = np.random.default_rng(1).integers(0, 4, 70) / 2
        check_all(net, X, y, loss, weights)
        y[np.random.default_rng(2).random(y.shape) < 0.2] = np.nan
        check_all(net, X, y, loss, weights)


@pytest.mark.parametrize(("output", "loss"), LOSSES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("n_outputs", [1, 2, 5])
def test_the_gradient_is_that_of_the_reported_loss(output, loss, activation, n_outputs):
    sizes = [2, 4, 3, max(n_outputs, 2) if output == "softmax" else n_outputs]
    net, X, y = random_problem(sizes, 9, output=output, activation=activation, bypass=True)
    options = {"loss": loss, "sample_weight": np.arange(9)}
    gradient = net.gradient(X, y, **options)[1]

    def value(weights):
        net.weights = weights
        return net.gradient(X, y, **options)[0]

    assert_close(gradient, differences(value, net.weights.copy()), 1e-7)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_matrix_and_jacobian_match_finite_differences(activation):
    net, X, y = random_problem([2, 4, 3], 9, activation=activation, bypass=True)
    matrix = net.normal_equations(X, y)[2]
    assert_close(net.jacobian(X[0]), differences(net.predict, X[0]), 1e-7)

    def outputs(weights):
        net.weights = weights
        return (net.predict(X) / net.scaling.y_scale).ravel()

    J = differences(outputs, net.weights.copy())
    assert_close(matrix, J.T @ J / len(X), 1e-7)


@pytest.mark.parametrize("hidden", [[], [6], [4, 5]])
def test_output_weights_scale_each_outputs_part(hidden):
    net, X, y = random_problem([3, *hidden, 3], 40, bypass=True)
    output_weights = np.array([0.5, 2.0, 7.0])
    J = Reference(net).raw_jacobians(Reference(net).scaled(X)[0])[0]
    matrix = np.zeros((len(net.weights),) * 2)
    RowProblem(net, net._read(X, y, None), Loss("squared"), 1).gram(
        net.weights, output_weights, matrix
    )
    wanted = np.einsum("rov,o,row->vw", J, output_weights, J) / len(X)
    assert_close(np.triu(matrix), np.triu(wanted), 1e-12)


def test_a_network_too_wide_for_the_stack_predicts_one_row(dtype):
    net, X, _ = random_problem([3, 5000, 70], 1, output="softmax", dtype=dtype)
    assert_close(net.predict(X[0]), Reference(net).predict(X)[0], tolerance_for(dtype))


@pytest.mark.parametrize("width", range(1, 10))
def test_narrow_rows_move_as_wide_ones_do(isa, dtype, width):
    net, X, _ = random_problem([width, 3, width], 100, dtype=dtype)
    X, out = np.array(X, dtype), np.zeros((100, 2 * width), dtype)[:, ::2]
    assert np.array_equal(net.predict(X), net.predict(np.asfortranarray(X), out=out))
    X[63, -1] = np.inf
    with pytest.raises(ValueError, match="infinity in row 63"):
        net.predict(X)


@given(
    sizes=st.lists(st.integers(1, 20), min_size=2, max_size=4),
    n_rows=st.integers(1, 140),
    activation=st.sampled_from(sorted(set(ACTIVATIONS) - {"relu"})),
    bypass=st.booleans(),
    order=st.sampled_from("CF"),
    steps=st.tuples(st.sampled_from([1, 2, -1]), st.sampled_from([1, 3, -1])),
    stored=st.sampled_from(["f4", "f8", "i1", "u1", "i2", "u2", "i4", "i8", "f2", ">f8", "u8"]),
    exponent=st.integers(-12, 12),
)
def test_any_shape_stride_dtype_and_scale(
    isa, sizes, n_rows, activation, bypass, order, steps, stored, exponent
):
    net, X, y = random_problem(sizes, n_rows, activation=activation, bypass=bypass)
    room = np.zeros((n_rows * abs(steps[0]), sizes[0] * abs(steps[1])), stored, order)
    view = room[:: steps[0], :: steps[1]]
    view[:] = np.abs(X)
    y = y * 10.0**exponent
    net.set_scaling(np.vstack([X, X + 1]), np.vstack([y, -y]))
    clean = np.array(view, np.float64, order="C")
    assert np.array_equal(net.predict(view), net.predict(clean))
    assert np.array_equal(net.gradient(view, y)[1], net.gradient(clean, y)[1])
    for found, wanted in zip(
        net.normal_equations(view, y), Reference(net).normal_equations(clean, y), strict=True
    ):
        assert_close(found, wanted, 1e-10)


@pytest.mark.parametrize("n", [1, 5, 31, 32, 33, 64, 130, 161, 700])
def test_cholesky(isa, n):
    random = np.random.default_rng(n)
    root, shift, vectors = (
        random.standard_normal((n, n)),
        1 + random.random(n),
        random.random((35, n)),
    )
    matrix = root @ root.T
    inverse, cholesky = np.linalg.inv(matrix + np.diag(shift)), Cholesky(n)
    upper = np.where(np.tri(n, k=-1, dtype=bool), np.nan, matrix)
    solutions = []
    for threads in (1, 2):
        assert cholesky.factor(upper, shift, threads)
        solutions.append(cholesky.solve(vectors[0]))
    assert np.array_equal(*solutions)
    assert_close(solutions[0], inverse @ vectors[0], 1e-10)
    assert_close(cholesky.inverse_diagonal(2), inverse.diagonal(), 1e-10)
    assert cholesky.log_determinant() == pytest.approx(-np.linalg.slogdet(inverse)[1])
    whitened = cholesky.whiten(vectors, 2)
    assert_close(whitened @ whitened.T, vectors @ inverse @ vectors.T, 1e-10)
    for spoiled in (-2 * n * n * np.ones(n), np.full(n, np.nan), np.r_[shift[1:], np.inf]):
        assert not cholesky.factor(upper, spoiled, 2)


@pytest.mark.parametrize(
    ("shared", "n_groups", "size"), [(0, 3, 5), (0, 9, 40), (7, 50, 3), (70, 4, 100), (600, 20, 17)]
)
def test_cholesky_with_groups_that_do_not_touch(isa, shared, n_groups, size):
    n, random = shared + n_groups * size, np.random.default_rng(shared)
    groups = np.arange(shared, n).reshape(size, n_groups).T
    matrix, shift, vector = np.zeros((n, n)), 0.1 + random.random(n), 1e-60 * random.random(n)
    for group in groups:
        used = np.r_[:shared, group]
        root = random.standard_normal((len(used), 20))
        matrix[np.ix_(used, used)] += root @ root.T / n_groups
    inverse, cholesky = np.linalg.inv(matrix + np.diag(shift)), Cholesky(n, groups)
    upper = np.where(np.tri(n, k=-1, dtype=bool), np.nan, matrix)
    for single, tolerance in ((True, 2e-3), (False, 1e-10)):
        solutions = []
        for threads in (1, 2):
            assert cholesky.factor(upper, shift, threads, single)
            solutions.append(cholesky.solve(vector))
        assert np.array_equal(*solutions)
        assert_close(1e60 * solutions[0], 1e60 * inverse @ vector, tolerance)
    assert_close(cholesky.inverse_diagonal(2), inverse.diagonal(), 1e-10)
    assert cholesky.log_determinant() == pytest.approx(-np.linalg.slogdet(inverse)[1])


@pytest.mark.parametrize("sizes", [[70, 3, 90], [2, 5, 60], [30, 4, 7]], ids=str)
@pytest.mark.parametrize("n_rows", [1, 2, 100])
@pytest.mark.parametrize(("activation", "output"), [("tanh", "softmax"), ("linear", "linear")])
def test_each_way_to_the_jacobian(isa, sizes, n_rows, activation, output):
    net, X, _ = random_problem(sizes, n_rows, activation=activation, output=output, bypass=True)
    assert_close(net.jacobian(X), Reference(net).jacobians(X)[1], 1e-12)
    X[-1, 1] = np.nan
    with pytest.raises(ValueError, match=f"NaN in row {n_rows - 1}, column 1"):
        net.jacobian(X)


@pytest.mark.parametrize("sizes", [[70, 2, 90], [33, 40, 3, 25, 19], [17, 30, 30, 1, 9]], ids=str)
@pytest.mark.parametrize("output", ["linear", "logistic", "softmax"])
def test_the_jacobian_through_a_narrow_layer(isa, dtype, sizes, output):
    net, X, _ = random_problem(sizes, 150, output=output, dtype=dtype)
    found = net.jacobian(X, threads=1)
    assert_close(found, Reference(net).jacobians(X)[1], tolerance_for(dtype))
    assert np.array_equal(net.jacobian(np.tile(X, (20, 1)), threads=2)[-150:], found)
    X[-1, 1] = np.nan
    with pytest.raises(ValueError, match="NaN in row 149, column 1"):
        net.jacobian(X)


@pytest.mark.parametrize("sizes", [[40, 2, 30], [3, 9, 2]], ids=str)
def test_a_float32_jacobian_in_units_beyond_its_range(sizes):
    net, X, y = random_problem(sizes, 100, dtype="float32")
    X, y = np.float64(X), np.float64(y)
    net.set_scaling(X, y)
    wanted = net.jacobian(X)
    net.set_scaling(1e50 * X, 1e30 * y)
    assert_close(1e20 * net.jacobian(1e50 * X), wanted, 1e-5)


@pytest.mark.parametrize("sizes", [[150, 70, 33, 2], [200, 64], [40, 130, 65]], ids=str)
@pytest.mark.parametrize("n_rows", [4, 5, 9, 17, 22, 65, 83])
def test_rows_past_the_last_vector_get_the_same_bits(isa, dtype, sizes, n_rows):
    net, X, y = random_problem(sizes, 128, dtype=dtype)
    assert np.array_equal(net.predict(X[:n_rows]), net.predict(X)[:n_rows])
    whole_vectors = np.tile(X[:n_rows], (16, 1)), np.tile(y[:n_rows], (16, 1))
    wanted = net.gradient(*whole_vectors)[1]
    assert_close(net.gradient(X[:n_rows], y[:n_rows])[1], wanted, tolerance_for(dtype))
    assert_close(net.predict(X[:n_rows]), Reference(net).predict(X[:n_rows]), tolerance_for(dtype))


def test_the_thread_count_never_changes_a_bit(dtype):
    net, X, y = random_problem([9, 30, 8, 3], 5000, dtype=dtype)

    def everything(threads):
        return [
            net.predict(X, threads=threads),
            net.jacobian(X, threads=threads),
            *net.backward(X, y, threads=threads),
            *net.gradient(X, y, threads=threads),
            *net.normal_equations(X, y, threads=threads),
        ]

    assert all(map(np.array_equal, everything(1), everything(2)))


def test_a_confident_softmax_keeps_the_digits_of_its_loss(isa):
    net = fastbp.Network.from_arrays([(np.eye(2), np.zeros(2))], output="softmax")
    assert net.gradient([[50, 0]], [[1, 0]])[0] == pytest.approx(np.exp(-50), rel=1e-12, abs=0)
    assert net.gradient([[0, 1e4]], [[1, 0]])[0] == pytest.approx(1e4)
