"""Stopping, validation, history, callbacks, resuming and the report."""

import pickle

import numpy as np
import pytest
from helpers import METHODS, smooth, trained

import fastbp
from fastbp import LM, SGD, Adam, Network
from fastbp.training.methods.damping import Damping

RUNS = [
    *({"method": method} for method in METHODS),
    {"method": LM(solver="dual")},
    {"method": LM(solver="matrix_free")},
    {"method": SGD(batch_size=None, decay=0.1)},
    {"method": Adam(batch_size=1), "l2": 0.1, "sample_weight": np.arange(200) % 3},
    {"l2": "evidence"},
    {"validation": 0.3, "seed": 4},
    {"method": "adam", "validation": smooth(30, seed=1)},
]


@pytest.mark.parametrize("options", RUNS)
def test_resuming_is_the_same_as_going_on(dtype, options):
    X, y = smooth()

    def run(*lengths):
        net = Network([3, 6, 1], dtype=dtype)
        report = fastbp.train(net, X, y, max_iter=lengths[0], tol=0, **options)
        for length in lengths[1:]:
            net, report = pickle.loads(pickle.dumps((net, report)))
            report = fastbp.train(net, X, y, resume=report, max_iter=length)
        assert report.iterations == 20
        return net.weights, report.history["loss"], report.loss

    assert all(map(np.array_equal, run(20), run(10, 10)))
    assert all(map(np.array_equal, run(20), run(*[1] * 20)))


@pytest.mark.parametrize("method", METHODS)
def test_resuming_leaves_the_report_as_it_was(method):
    X, y = smooth()
    net, report = trained(X, y, method=method)
    twin = net.copy()
    for model in (net, twin):
        fastbp.train(model, X, y, resume=report, max_iter=3)
    assert np.array_equal(net.weights, twin.weights)
    assert len(report.history["loss"]) == 11


def test_resuming_refuses_another_run():
    X, y = smooth()
    net, report = trained(X, y, l2=0.1)
    with pytest.raises(ValueError, match="another shape"):
        fastbp.train(net, X[1:], y[1:], resume=report)
    with pytest.raises(ValueError, match="keeps its l2"):
        fastbp.train(net, X, y, resume=report, l2=0.0)
    report = fastbp.train(net, X, y, resume=report, l2=0.1, method="lm")
    net.weights[0] += 1
    with pytest.raises(ValueError, match="weights have changed"):
        fastbp.train(net, X, y, resume=report)


@pytest.mark.parametrize("method", METHODS)
def test_the_report_describes_the_returned_weights(method):
    X, y = smooth()
    net, report = trained(X, y, method=method, l2=2.0)
    assert report.loss == pytest.approx(net.gradient(X, y)[0], rel=1e-12)
    assert (report.iterations, report.stop_reason, report.l2) == (10, "max_iter", 2.0)
    assert {"loss", "validation_loss", "time"} <= set(report.history)
    assert {len(values) for values in report.history.values()} == {11}
    assert "10 iterations" in str(report)
    assert "max_iter=10" in str(report)


@pytest.mark.parametrize("method", METHODS)
def test_training_rows_as_validation_give_the_same_curve(method):
    X, y = smooth()
    history = trained(X, y, method=method, validation=(X, y), l2=0.1)[1].history
    np.testing.assert_allclose(history["loss"], history["validation_loss"], rtol=1e-13)


def test_early_stopping_restores_the_best_weights_and_can_go_on():
    (X, y), held = smooth(40, noise=0.5), smooth(100, noise=0.5, seed=1)
    net, report = trained(X, y, hidden=[30], validation=held, patience=5, max_iter=500)
    assert report.stop_reason == "validation"
    assert report.iterations == report.best_iteration + 5
    assert (
        net.gradient(*held)[0] == report.validation_loss == report.history["validation_loss"].min()
    )
    assert net.gradient(X, y)[0] == report.loss
    later = fastbp.train(net, X, y, resume=report)
    assert later.iterations >= report.iterations + 5
    assert fastbp.train(net, X, y, max_iter=5).loss < later.loss


def test_the_starting_weights_count_as_a_candidate():
    X, y = smooth()
    net, _ = trained(X, y, max_iter=50)
    before = net.weights.copy()
    report = fastbp.train(net, X, -y, validation=(X, y), patience=3)
    assert report.best_iteration == 0
    assert np.array_equal(net.weights, before)


@pytest.mark.parametrize("method", METHODS)
def test_target_loss(method):
    _, report = trained(*smooth(), method=method, target_loss=0.05, max_iter=1000)
    assert report.stop_reason == "target_loss"
    assert report.loss <= 0.05 < report.history["loss"][:-1].min()


def test_max_time():
    _, report = trained(*smooth(), method="adam", max_time=0.05, max_iter=10**9, tol=0)
    assert report.stop_reason == "max_time"
    assert report.time >= 0.05


@pytest.mark.parametrize("method", ["lm", "cg", "scg", "lbfgs", "rprop"])
def test_an_exact_line_converges_or_stalls(dtype, method):
    x = np.linspace(-1, 1, 30)
    for tol, reason in ((None, "converged"), (0, "stalled")):
        net = Network([1, 1], dtype=dtype)
        report = fastbp.train(net, x, 2 * x + 1, method=method, tol=tol, max_iter=5000)
        assert report.stop_reason == reason
        assert report.loss < 1e-12


def test_a_looser_tol_stops_sooner():
    loose, tight = (trained(*smooth(), tol=tol, max_iter=10**4)[1] for tol in (1e-2, 1e-5))
    assert loose.stop_reason == tight.stop_reason == "converged"
    assert loose.iterations < tight.iterations


@pytest.mark.parametrize("kind", [SGD, Adam])
@pytest.mark.parametrize(("batch_size", "max_iter"), [(1, 1), (32, 1), (32, 100), (None, 100)])
@pytest.mark.parametrize("output", ["linear", "logistic"])
def test_a_huge_learning_rate_diverges_and_keeps_finite_weights(
    dtype, max_iter, kind, batch_size, output
):
    X, y = smooth(noise=0.5)
    y = y if output == "linear" else y > 0
    net = Network([3, 20, 1], dtype=dtype, output=output)
    method = kind(learning_rate=1e3, batch_size=batch_size)
    with pytest.warns(RuntimeWarning, match="diverged"):
        report = fastbp.train(net, X, y, method=method, max_iter=max_iter)
    assert report.stop_reason == "diverged"
    assert net.gradient(X, y)[0] == pytest.approx(report.loss)
    assert report.loss <= report.history["loss"][0]


def test_a_callback_sees_each_iteration_and_can_stop():
    X, y = smooth()
    net, seen = Network([3, 6, 1]), []

    def watch(report):
        seen.append(report)
        assert report.loss == net.gradient(X, y)[0] == report.history["loss"][-1]
        return report.iterations == 4

    report = fastbp.train(net, X, y, callback=watch)
    assert [each.iterations for each in seen] == [1, 2, 3, 4]
    assert pickle.loads(pickle.dumps(report)).stop_reason == "callback"


def test_a_callback_can_write_checkpoints():
    X, y = smooth()
    net, checkpoints = Network([3, 6, 1]), []
    fastbp.train(
        net, X, y, max_iter=9, callback=lambda r: checkpoints.append(pickle.dumps((net, r)))
    )
    twin, report = pickle.loads(checkpoints[3])
    fastbp.train(twin, X, y, resume=report, max_iter=5)
    assert np.array_equal(twin.weights, net.weights)


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
def test_an_exception_in_a_callback_leaves_the_best_weights(error):
    (X, y), held = smooth(40, noise=0.5), smooth(100, noise=0.5, seed=1)
    net, seen = Network([3, 30, 1]), []

    def fail(report):
        seen.append(report.validation_loss)
        if report.iterations == 8:
            raise error

    with pytest.raises(error):
        fastbp.train(net, X, y, validation=held, patience=50, callback=fail)
    assert net.gradient(*held)[0] == min(seen) < seen[-1]


def test_the_bar_shows_only_when_asked_or_watched(capsys, monkeypatch):
    monkeypatch.setattr("fastbp.training.progress.DELAY", 0)
    trained(*smooth())
    assert capsys.readouterr() == ("", "")
    trained(*smooth(), progress=True)
    assert "train" in capsys.readouterr().err
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    trained(*smooth())
    assert "train" in capsys.readouterr().err


def test_the_damping_rule():
    assert Damping(3.0).accepted(1.0).value == Damping(3.0).accepted(1e300).value == 1
    assert Damping(3.0).accepted(0.5).value == 3
    assert Damping(3.0).accepted(1e-9).value == pytest.approx(6)
    assert Damping(1.0).rejected().rejected().rejected().value == 2 * 4 * 8
    assert Damping(1.0).rejected().accepted(0.5).rejected().value == 4


@pytest.mark.parametrize(
    "options",
    [
        {"method": "trainlm"},
        {"loss": "mse"},
        {"l2": -1},
        {"l2": np.nan},
        {"l2": "auto"},
        {"l2": "evidence", "method": "adam"},
        {"validation": 15},
        {"validation": "yes"},
        {"validation": (np.ones((5, 2)), np.ones(5))},
        {"max_iter": 2.5},
        {"patience": 0},
        {"tol": -1},
        {"threads": 0},
        {"seed": -1},
        {"callback": 3},
        {"progress": "bar"},
        {"frozen": [0, 1]},
        {"horizon": 2},
        {"resume": "report"},
        {"groups": [1, 2]},
    ],
)
def test_bad_options_are_named_and_change_nothing(options):
    net = Network([3, 6, 1])
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        fastbp.train(net, *smooth(), **options)
    assert net.scaling is None


@pytest.mark.parametrize("kind", [SGD, Adam])
def test_a_bounded_loss_that_settles_above_its_start_has_diverged(kind):
    X, y = smooth()
    net = Network([3, 20, 1], output="logistic")
    with pytest.warns(RuntimeWarning, match="diverged"):
        report = fastbp.train(net, X, y > 0, method=kind(1e5), loss="squared")
    assert report.loss == report.history["loss"][0]


@pytest.mark.parametrize("method", METHODS)
def test_resuming_on_other_rows_learns_them(method):
    X, y = smooth()
    net, report = trained(X, y, method=method)
    report = fastbp.train(net, X, -y, resume=report, max_iter=60)
    assert report.loss == pytest.approx(net.gradient(X, -y)[0])
    assert report.loss < 0.1
    assert len(report.history["loss"]) == report.iterations + 1


def test_a_refused_run_leaves_the_network_as_it_was():
    X, y = smooth()
    net = Network([3, 6, 1])
    with pytest.raises(ValueError, match="matrix-free"):
        fastbp.train(net, X * 1e3, y, l2="evidence", method=LM("matrix_free"))
    assert net.scaling is None
    report = fastbp.train(net, X * [1, 1, 0], y, max_iter=3)
    with pytest.raises(ValueError, match="another shape"):
        fastbp.train(net, X[1:], y[1:], resume=report)
    assert fastbp.train(net, X * [1, 1, 0], y, resume=report, max_iter=1).iterations == 4
    before = net.weights.copy()
    fastbp.train(net, X, y, frozen=np.arange(len(before)) < 18, max_iter=3)
    assert np.array_equal(net.weights[:18], before[:18])
