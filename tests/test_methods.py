"""A grid of methods by problems, and SGD and Adam against Optax's steps."""

from types import SimpleNamespace

import numpy as np
import pytest
from helpers import LOSSES, METHODS, assert_close, random_problem, rmse, smooth, trained
from reference import Reference
from sklearn.datasets import load_diabetes, load_iris

import fastbp
from fastbp import LM, SGD, Adam, Huber, Network
from fastbp.training.methods.line_search import search
from fastbp.training.objective import Point, Prior


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("output", ["linear", "logistic"])
@pytest.mark.parametrize("seed", range(3))
def test_xor(dtype, method, output, seed):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    net = Network([2, 6, 1], output=output, dtype=dtype, seed=seed)
    fastbp.train(net, X, y, method=method)
    assert np.abs(net.predict(X)[:, 0] - y).max() < 0.2


@pytest.mark.parametrize("method", [*METHODS, SGD(batch_size=1), SGD(batch_size=None)])
def test_real_sets(method):
    X, labels = load_iris(return_X_y=True)
    net = Network([4, 5, 3], output="softmax")
    fastbp.train(net, X[::2], np.eye(3)[labels[::2]], method=method, l2=0.1)
    assert (net.predict(X[1::2]).argmax(axis=1) == labels[1::2]).mean() > 0.93
    X, y = load_diabetes(return_X_y=True)
    net, _ = trained(X[:340], y[:340], method=method, validation=0.2, max_iter=1000)
    assert rmse(net.predict(X[340:]), y[340:]) < 0.8 * y[340:].std()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("output", "loss"), LOSSES)
def test_every_loss_falls_and_frozen_weights_stay(method, output, loss):
    teacher, X, y = random_problem([3, 5, 2], 100, seed=1, output=output)
    teacher.weights *= 3
    y = teacher.predict(X)
    net = Network([3, 8, 2], output=output)
    frozen, before = np.arange(len(net.weights)) % 5 == 0, net.weights.copy()
    report = fastbp.train(net, X, y, method=method, loss=loss, frozen=frozen, l2=1e-3, max_iter=500)
    assert np.array_equal(net.weights[frozen], before[frozen])
    assert report.loss < report.history["loss"][0]
    assert rmse(net.predict(X), y) < 0.3 * y.std()


@pytest.mark.parametrize("method", ["lm", "cg", "scg", "lbfgs"])
@pytest.mark.parametrize("l2", [0, 3.0])
def test_a_quadratic_is_solved_to_rounding(method, l2):
    random = np.random.default_rng(0)
    X = random.standard_normal((80, 6)) @ (np.eye(6) + 0.3 * random.standard_normal((6, 6)))
    y, design = random.standard_normal(80), np.c_[X, np.ones(80)]
    net = Network.from_arrays([(np.zeros((6, 1)), np.zeros(1))])
    fastbp.train(net, X, y, method=method, l2=l2, tol=0)
    exact = np.linalg.solve(design.T @ design + np.diag([l2] * 6 + [0]), design.T @ y)
    assert_close(net.weights, exact, 1e-12)


@pytest.mark.parametrize(
    ("hidden", "batch_size"),
    [*(([19, 5], size) for size in (1, 2, 3, 10, 32, 66, None)), ([70, 1, 230], 4)],
)
@pytest.mark.parametrize("name", ["sgd", "momentum", "adam"])
def test_steps_follow_the_published_updates(isa, dtype, name, hidden, batch_size):
    net, X, y = random_problem([3, *hidden, 2], 70, dtype=dtype, bypass=True, output="softmax")
    weights, l2, size = net.weights.astype(float), 0.7, batch_size or 70
    penalised, row_weights = net._layout.penalised(), 0.5 + np.arange(70) % 2
    mean = square = steps = 0
    for epoch in range(2):
        rate = 0.01 / (1 + 0.5 * epoch)
        for rows in (slice(first, first + size) for first in range(0, 70, size)):
            batch = X[rows], y[rows], "cross_entropy", row_weights[rows]
            gradient = Reference(net, weights).normal_equations(*batch)[1]
            gradient = gradient * row_weights[rows].mean() + l2 / 70 * penalised * weights
            steps += 1
            if name == "adam":
                mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
                step = mean / (1 - 0.9**steps) / (np.sqrt(square / (1 - 0.999**steps)) + 1e-8)
            else:
                step = mean = 0.9 * (name == "momentum") * mean + gradient
            weights = weights - rate * step
    settings = {"learning_rate": 0.01, "batch_size": batch_size, "decay": 0.5, "shuffle": False}
    method = Adam(**settings) if name == "adam" else SGD(momentum=0.9 * (name != "sgd"), **settings)
    fastbp.train(net, X, y, method=method, l2=l2, sample_weight=row_weights, max_iter=2)
    assert_close(net.weights, weights, 1e-4 if dtype == "float32" else 1e-11)


@pytest.mark.parametrize("name", ["SGD", "Adam"])
def test_steps_follow_pytorch(name):
    torch = pytest.importorskip("torch")
    X, y = smooth(50)
    net = Network.from_arrays(Network([3, 6, 1]).to_arrays())
    parameters = [torch.tensor(a, requires_grad=True) for pair in net.to_arrays() for a in pair]
    extra = {"momentum": 0.9} if name == "SGD" else {}
    optimiser, (W, b, V, c) = getattr(torch.optim, name)(parameters, lr=0.02, **extra), parameters
    for first in [*range(0, 50, 16)] * 3:
        optimiser.zero_grad()
        out = torch.tanh(torch.tensor(X[first : first + 16]) @ W + b) @ V + c
        ((out[:, 0] - torch.tensor(y[first : first + 16])).square().mean() / 2).backward()
        optimiser.step()
    method = getattr(fastbp, name)(0.02, batch_size=16, shuffle=False, **extra)
    fastbp.train(net, X, y, method=method, max_iter=3)
    assert_close(net.weights, np.concatenate([p.detach().numpy() for p in parameters], None), 1e-12)


@pytest.mark.parametrize("window", [2**22, 700])
def test_an_epoch_visits_every_row_once(monkeypatch, window):
    monkeypatch.setattr("fastbp.training.rows.WINDOW_ROWS", window)
    X, y = smooth(3000)
    _, report = trained(X, y, method=SGD(1e-300, batch_size=7), max_iter=2)
    np.testing.assert_allclose(report.history["loss"][1:], report.loss, rtol=1e-12)


def test_the_seed_sets_the_shuffle():
    first, again, other = (trained(*smooth(), method="sgd", seed=s)[0].weights for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("method", ["lm", "lbfgs"])
def test_huber_resists_outliers(method):
    X, clean = smooth(400, noise=0.02)
    y = clean + 8 * (np.arange(400) % 20 == 0)
    squared, robust = (
        rmse(trained(X, y, method=method, loss=loss, max_iter=100)[0].predict(X), clean)
        for loss in ("squared", Huber(0.05))
    )
    assert robust < 0.2 * squared


@pytest.mark.parametrize("seed", range(100))
def test_many_units_on_a_line_with_repeats_stay_finite(dtype, seed):
    x = np.tile(np.linspace(-1, 1, 40), 5)
    net = Network([2, 50, 1], dtype=dtype, seed=seed)
    fastbp.train(net, np.c_[x, x], 3 * x, max_iter=25, tol=0)
    assert rmse(net.predict(np.c_[x, x]), 3 * x) < 2e-3


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (LM, {"solver": "qr"}),
        (LM, {"curvature_rows": 100}),
        (SGD, {"learning_rate": 0}),
        (SGD, {"momentum": 1}),
        (Adam, {"batch_size": 0}),
        (fastbp.LBFGS, {"memory": 0}),
        (Huber, {"threshold": -1}),
    ],
)
def test_bad_settings(kind, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        kind(**settings)


@pytest.mark.parametrize("batch_size", [65, 200, 1300])
def test_threads_share_a_wide_batch_without_changing_a_bit(isa, dtype, batch_size):
    def run(threads):
        net, X, y = random_problem([150, 301, 203, 3], 2700, dtype=dtype, bypass=True)
        method = Adam(batch_size=batch_size)
        report = fastbp.train(net, X, y, method=method, l2=0.1, max_iter=2, threads=threads)
        return net.weights, report.history["loss"]

    assert all(map(np.array_equal, run(1), run(2)))


def test_rprop_follows_the_published_rule():
    net, X, y = random_problem([3, 5, 2], 40)
    weights, sizes, last, steps, value = net.weights.copy(), np.full(32, 0.01), 0, 0, np.inf
    for _ in range(60):
        loss, gradient, _ = Reference(net, weights).normal_equations(X, y)
        turned = gradient * last < 0
        sizes = np.minimum(sizes * np.where(turned, 0.5, np.where(gradient * last > 0, 1.2, 1)), 1)
        steps = np.where(turned, -steps * (loss > value), -np.sign(gradient) * sizes)
        weights, last, value = weights + steps, gradient * ~turned, loss
    fastbp.train(net, X, y, method="rprop", max_iter=60)
    assert_close(net.weights, weights, 1e-12)


@pytest.mark.parametrize("activation", ["relu", "silu", "softplus", "tanh", "logistic"])
@pytest.mark.parametrize("width", [20, 300])
@pytest.mark.parametrize("method", ["sgd", "adam", SGD(batch_size=np.int8(1))])
def test_the_default_rates_suit_every_activation_and_width(activation, width, method):
    x = np.linspace(-1, 1, 200)
    report = fastbp.train(Network([1, width, 1], activation=activation), x, x * x, method=method)
    assert report.loss < 0.05
    assert report.stop_reason != "converged" or report.loss < 5 * report.history["loss"].min()


def test_rprop_recovers_from_a_wild_first_step():
    X, y = smooth()
    net = Network.from_arrays([(np.zeros((3, 1)), np.zeros(1))])
    report = fastbp.train(net, X * [1e4, 1, 1], y, method="rprop")
    assert report.loss < report.history["loss"][0] < report.history["loss"][1] / 100


def test_a_line_search_does_not_linger_at_a_kink():
    trials = []

    def at(x):
        trials.append(x)
        value, slope = np.abs(x - 0.7).sum(), np.sign(x - 0.7)
        return Point(x, value, value, Prior(), slope=slope)

    kinked = SimpleNamespace(moved=lambda point, step, length: at(point.weights + length * step))
    found = search(kinked, at(np.zeros(1)), np.ones(1), 1.0, 0.1)
    assert found.length == pytest.approx(0.7, rel=0.1)
    assert len(trials) <= 7
