"""The three solvers, the choice among them, sampled curvature and the evidence."""

import numpy as np
import pytest
from helpers import LOSSES, assert_close, random_problem, rmse, smooth, trained
from reference import Reference
from sklearn.linear_model import BayesianRidge

import fastbp
from fastbp import LM, Network
from fastbp._losses import Loss
from fastbp.training.objective import Objective, Prior
from fastbp.training.rows import RowProblem
from fastbp.training.solvers.choice import SOLVERS
from fastbp.training.solvers.matrix_free import MatrixFree


@pytest.mark.parametrize(("output", "loss"), LOSSES)
@pytest.mark.parametrize("frozen_share", [0, 0.3])
@pytest.mark.parametrize("damping", [1e-1, 1e-6])
def test_the_solvers_take_the_same_step(monkeypatch, output, loss, frozen_share, damping):
    monkeypatch.setattr(MatrixFree, "forcing", 1e-20)
    monkeypatch.setattr(MatrixFree, "most_iterations", 3000)
    net, X, y = random_problem([3, 5, 4, 3], 45, output=output, bypass=True)
    y[3, 1], row_weights = np.nan, np.arange(45) % 4
    frozen = np.random.default_rng(0).random(len(net.weights)) < frozen_share
    problem = RowProblem(net, net._read(X, y, row_weights), Loss(loss), 1)
    objective = Objective(problem, Prior(damping), frozen)
    gradient = objective.at(net.weights).gradient

    _, slope, matrix = Reference(net).normal_equations(X, y, loss, row_weights)
    ridge, free = damping / row_weights.sum() * net._layout.penalised(), np.ix_(~frozen, ~frozen)
    wanted = np.zeros(len(slope))
    damped = (matrix + np.diag(ridge + damping))[free]
    wanted[~frozen] = -np.linalg.solve(damped, (slope + ridge * net.weights)[~frozen])
    prior = np.where(ridge > 0, 0.02, 0.005)[~frozen]
    determined = np.linalg.solve(matrix[free] + np.diag(prior), matrix[free]).diagonal()
    log_occam = np.linalg.slogdet(matrix[free] / prior + np.eye(len(prior)))[1] / 2

    for name, kind in SOLVERS.items():
        solver = kind(objective)
        solver.linearise(problem, net.weights)
        step = solver.solve(gradient, damping)
        assert_close(step, wanted, 1e-7)
        assert not step[frozen].any()
        if name != "matrix_free":
            posterior = solver.posterior(0.02, 0.005)
            assert posterior.effective == pytest.approx(determined.sum())
            assert posterior.effective_penalised == pytest.approx(determined[prior == 0.02].sum())
            assert posterior.log_occam == pytest.approx(log_occam)


@pytest.mark.parametrize(("n_rows", "n_outputs"), [(1, 1), (65, 1), (130, 2), (3, 70)])
@pytest.mark.parametrize("frozen_part", ["none", "biases", "weights"])
def test_the_dual_step_across_its_strips(n_rows, n_outputs, frozen_part):
    net, X, y = random_problem([3, 6, n_outputs], n_rows)
    penalised = net._layout.penalised()
    frozen = {"none": None, "biases": ~penalised, "weights": penalised}[frozen_part]
    problem = RowProblem(net, net._read(X, y, None), Loss("squared"), 1)
    objective, steps = Objective(problem, Prior(0.3), frozen), []
    for name in ("dual", "dense"):
        solver = SOLVERS[name](objective)
        solver.linearise(problem, net.weights)
        steps.append(solver.solve(objective.at(net.weights).gradient, 0.01))
    assert_close(*steps, 1e-10)


@pytest.mark.parametrize("solver", SOLVERS)
def test_each_solver_trains(dtype, solver):
    X, y = smooth(noise=0)
    net = Network([3, 10, 1], dtype=dtype)
    report = fastbp.train(net, X, y, method=LM(solver=solver), max_iter=100)
    assert report.solver == solver
    assert solver in str(report)
    assert rmse(net.predict(X), y) < 0.01 * y.std()


@pytest.mark.parametrize(
    ("sizes", "n_rows", "solver"),
    [
        ([8, 50, 1], 8000, "dense"),
        ([2000, 10, 1], 38, "dual"),
        ([50, 300, 280, 1], 10000, "matrix_free"),
    ],
)
def test_the_automatic_choice(sizes, n_rows, solver):
    assert fastbp.train(*random_problem(sizes, n_rows), max_iter=0).solver == solver


@pytest.mark.parametrize("solver", ["dense", "matrix_free"])
def test_sampled_curvature_grows_and_ends_at_the_same_error(solver):
    X, y = smooth(60_000)
    X[:, 2] = np.arange(60_000) % 20_000 == 7  # so rare that most samples miss it
    y = np.sin(2 * X[:, 0]) + 30 * X[:, 2] + 0.05 * np.cos(np.arange(60_000) ** 2)
    sampled, full = (
        trained(X, y, [20], method=LM(solver, rows), max_iter=40)[1] for rows in ("auto", "all")
    )
    rows = sampled.history["curvature_rows"]
    assert rows[0] < 30_000 < rows[-1]
    assert (full.history["curvature_rows"] == 60_000).all()
    assert sampled.loss == pytest.approx(full.loss, rel=0.01)


@pytest.mark.parametrize("solver", ["dense", "dual"])
def test_evidence_on_a_linear_model_agrees_with_bayesian_ridge_and_the_closed_form(solver):
    random = np.random.default_rng(0)
    X = random.standard_normal((300, 20))
    y = X @ (0.1 * random.standard_normal(20)) + random.standard_normal(300)
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), (y - y.mean()) / y.std()
    net, report = trained(X, y, hidden=[], l2="evidence", method=LM(solver), max_iter=300)
    peer = BayesianRidge(tol=1e-12, alpha_1=0, alpha_2=0, lambda_1=0, lambda_2=0).fit(X, y)
    # BayesianRidge does not count the intercept among the weights that the data determines.
    assert report.l2 == pytest.approx(peer.lambda_ / peer.alpha_, rel=0.01)
    assert report.noise[0] == pytest.approx(peer.alpha_**-0.5, rel=0.003)
    assert_close(net.weights[:-1], peer.coef_, 3e-3)

    variance, eigenvalues = report.noise[0] ** 2, np.linalg.eigvalsh(X.T @ X)
    effective = 300 / (300 + 0.1 * variance) + (eigenvalues / (eigenvalues + report.l2)).sum()
    assert report.effective_weights == pytest.approx(effective, rel=1e-5)
    covariance = variance * (np.eye(300) + X @ X.T / report.l2) + 10
    exact = -(np.linalg.slogdet(2 * np.pi * covariance)[1] + y @ np.linalg.solve(covariance, y)) / 2
    assert report.log_evidence == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_evidence_ends_alike_for_every_size(seed):
    random, grid = np.random.default_rng(seed), np.linspace(-3, 3, 300)
    x, noise = random.uniform(-3, 3, (200, 1)), random.standard_normal(200)
    y = np.sin(2 * x[:, 0]) + 0.1 * noise / noise.std()
    runs = [trained(x, y, hidden=[h], l2="evidence", max_iter=1000) for h in (5, 20, 50)]
    effective = [report.effective_weights for _, report in runs]
    errors = [rmse(net.predict(grid), np.sin(2 * grid)) for net, _ in runs]
    assert max(effective) < 1.25 * min(effective)
    assert max(errors) < 1.4 * min(errors) < 0.06
    for _, report in runs:
        assert report.noise[0] == pytest.approx(0.1, rel=0.1)
        assert "effective weights" in str(report)


def test_evidence_finds_each_outputs_noise():
    X, y = smooth(600, noise=0)
    levels = np.array([0.02, 30, 0.2])
    targets = np.c_[y, 100 * y, X[:, 0]] + levels * np.random.default_rng(1).normal(size=(600, 3))
    targets[::5, 1] = np.nan
    net, report = trained(X, targets, hidden=[10], l2="evidence", max_iter=200)
    np.testing.assert_allclose(report.noise, levels, rtol=0.1)
    assert report.loss == pytest.approx(net.gradient(X, targets)[0])


@pytest.mark.parametrize("output", ["logistic", "softmax"])
def test_evidence_with_the_cross_entropy_beats_a_weak_penalty(output):
    X, signal = smooth(3000, noise=0)
    chance = 1 / (1 + np.exp(-3 * signal))
    label = np.random.default_rng(1).random(3000) < chance
    y = label[:, None] if output == "logistic" else np.c_[label, ~label]
    net = Network([3, 10, y.shape[1]], output=output)
    report = fastbp.train(net, X[:1000], y[:1000], l2="evidence", max_iter=200)
    assert report.noise is None
    assert 5 < report.effective_weights < 0.9 * len(net.weights)
    weak = Network(net.sizes, output=output)
    fastbp.train(weak, X[:1000], y[:1000], l2=0.03, max_iter=200)
    errors = [rmse(model.predict(X[1000:])[:, 0], chance[1000:]) for model in (net, weak)]
    assert errors[0] < 0.9 * errors[1]


@pytest.mark.parametrize("hidden", [[], [10]])
@pytest.mark.parametrize("n_rows", [5, 200])
def test_evidence_on_noise_free_data_stays_finite(dtype, hidden, n_rows):
    X = smooth(n_rows)[0]
    net = Network([3, *hidden, 2], dtype=dtype)
    report = fastbp.train(net, X, X[:, :2] * [1, 5], l2="evidence", max_iter=300)
    assert np.isfinite([report.l2, report.log_evidence, report.effective_weights]).all()
    assert (report.noise > 0).all()
    assert n_rows == 5 or (report.noise < 1e-3).all()


def test_evidence_refuses_the_matrix_free_solver():
    with pytest.raises(ValueError, match="matrix-free"):
        trained(*smooth(), l2="evidence", method=LM("matrix_free"))


@pytest.mark.parametrize(("waves", "n_rows"), [(4, 40), (6, 100), (8, 200)])
@pytest.mark.parametrize("seed", range(3))
def test_evidence_does_not_flatten_a_wiggly_function(waves, n_rows, seed):
    x = np.linspace(-1, 1, n_rows)
    y = np.sin(waves * np.pi * x) + np.random.default_rng(seed).normal(0, 0.1, n_rows)
    report = fastbp.train(Network([1, 20, 1], seed=seed), x, y, l2="evidence", max_iter=300)
    assert report.noise[0] < 0.2


def test_lm_learns_an_unscaled_network():
    X = smooth()[0]
    net = Network.from_arrays([(np.zeros((3, 1)), np.zeros(1))])
    assert fastbp.train(net, X * [1e7, 1, 1] + [1.7e9, 0, 0], X @ [1, 2, 3]).loss < 1e-12
