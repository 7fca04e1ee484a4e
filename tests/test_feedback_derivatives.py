"""The loss, gradient and Gauss-Newton matrix of windows, against a NumPy run and differences."""

import numpy as np
import pytest
from feedback import MODELS, random_model, reference_run
from helpers import assert_close

import fastbp
from fastbp._losses import Loss
from fastbp.dynamics.problem import SequenceProblem
from fastbp.dynamics.records import read_records
from fastbp.dynamics.windows import cut_windows


def problem_of(model, u, y, horizon, weights=None, loss="squared", threads=1):
    records = read_records(u, y, weights, *model._columns(), model.warmup)
    windows = cut_windows(model, records, horizon)
    return SequenceProblem(model, records, windows, Loss(loss), threads)


def gram_of(problem, weights, output_weights=None):
    matrix = np.empty((len(weights),) * 2)
    problem.gram(weights, output_weights, matrix)
    return np.triu(matrix) + np.triu(matrix, 1).T


def window_predictions(model, u, y, windows, run):
    predicted = np.full(y.shape, np.nan)
    for _, first, length in windows:
        rows = slice(first - model.warmup, first + length)
        drive = None if u is None else u[rows]
        predicted[first : first + length] = run(model, drive, y[rows], model.warmup)[model.warmup :]
    return predicted


def simulated(model, u, y, n_measured):
    return model.simulate(u, y[:n_measured], steps=len(y) - n_measured)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("horizon", [1, 2, 5, 33, None])
@pytest.mark.parametrize("name", MODELS)
def test_derivatives_match_differences(name, horizon, gaps):
    model, u, y = random_model(name, n_rows=45 if horizon in (1, 2) else 110)
    row_weights, output_weights = np.ones(len(y)), np.arange(1.0, model.n_outputs + 1)
    if gaps:
        row_weights = np.random.default_rng(0).integers(0, 3, len(y)).astype(float)
        y[-1, 0] = np.nan
        y[[20, 31] if horizon not in (1, 2) or name == "elman" else [], -1] = np.nan
    problem = problem_of(model, u, y, horizon, row_weights if gaps else None)
    start = model.weights.copy()

    def residuals(weights, run=simulated):
        model.weights = weights
        errors = (window_predictions(model, u, y, problem.windows, run) - y) / 3
        n = row_weights[~np.isnan(errors).all(axis=1)].sum()
        return np.nan_to_num(errors * np.sqrt(np.outer(row_weights, output_weights) / n)).ravel()

    r = residuals(start, reference_run)
    directions = np.random.default_rng(1).standard_normal((4, len(start)))
    moves = (
        np.array([residuals(start + d) - residuals(start - d) for d in 1e-6 * directions]) / 2e-6
    )
    losses, gradient = problem.evaluate(start, output_weights, True)
    assert_close(losses.sum(), r @ r / 2, 1e-12)
    assert_close(problem.evaluate(start, output_weights, False)[0], losses, 1e-13)
    assert_close(directions @ gradient, moves @ r, 1e-7)
    matrix = gram_of(problem, start, output_weights)
    assert_close(directions @ matrix @ directions.T, moves @ moves.T, 1e-7)


@pytest.mark.parametrize("name", MODELS)
def test_sensitivities_agree_with_backpropagation(name, dtype, isa):
    """At zero residual, the gradient's own derivative is the Gauss-Newton matrix."""
    model, u, y = random_model(name, n_rows=60)
    y = simulated(model, u, y, model.warmup)
    problem, start = problem_of(model, u, y, None), model.weights.copy()
    columns = [
        problem.evaluate(start + h, None, True)[1] - problem.evaluate(start - h, None, True)[1]
        for h in 1e-6 * np.eye(len(start))
    ]
    tolerance = 1e-5 if dtype == "float32" else 1e-8
    assert_close(gram_of(problem, start.astype(dtype)), np.array(columns) / 2e-6, tolerance)
    wanted = problem.evaluate(start + 0.01, None, True)[1]
    assert_close(problem.evaluate((start + 0.01).astype(dtype), None, True)[1], wanted, 1e-4)


def test_the_huber_gradient_is_that_of_its_loss():
    model, u, y = random_model("per column")
    problem, start = problem_of(model, u, y, 9, loss="huber"), model.weights.copy()
    wanted = [
        problem.evaluate(start + h, None, False)[0] - problem.evaluate(start - h, None, False)[0]
        for h in 1e-6 * np.eye(len(start))
    ]
    assert_close(problem.evaluate(start, None, True)[1], np.sum(wanted, axis=1) / 2e-6, 1e-7)


def test_windows_of_one_row_are_the_row_kernels(dtype):
    model, u, y = random_model("per column", n_rows=3000)
    signals = {"u": u, "y": y}
    X = np.column_stack([signals[s][4 - lag : len(y) - lag, c] for s, c, lag in model.regressors])
    loss, gradient, matrix = model.network.normal_equations(X, y[4:])
    problem, weights = problem_of(model, u, y, 1), model.weights.astype(dtype)
    tolerance = 1e-5 if dtype == "float32" else 1e-12
    losses, found = problem.evaluate(weights, None, True)
    assert_close(losses.sum(), loss, tolerance)
    assert_close(found, gradient, tolerance)
    assert_close(gram_of(problem, weights), matrix, tolerance)


def test_lags_longer_than_a_tile():
    model = fastbp.NARX(1, 1, input_lags=[70], output_lags=[1, 150], hidden=[3])
    u = np.random.default_rng(0).standard_normal(900)
    problem = problem_of(model, u, model.simulate(u, np.zeros(150)), None)
    start, direction = model.weights.copy(), np.cos(np.arange(len(model.weights)))
    ahead, behind = (problem.evaluate(start + h * direction, None, True)[1] for h in (1e-6, -1e-6))
    assert_close(gram_of(problem, start) @ direction, (ahead - behind) / 2e-6, 1e-8)


@pytest.mark.parametrize("name", ["per column", "elman"])
def test_threads_do_not_change_the_bits(name, dtype):
    model, u, y = random_model(name, n_rows=40_000, dtype=dtype)
    one, two = (problem_of(model, u, y, 300, threads=threads) for threads in (1, 2))
    np.testing.assert_array_equal(gram_of(one, model.weights), gram_of(two, model.weights))
    np.testing.assert_equal(*(each.evaluate(model.weights, None, True) for each in (one, two)))
