"""The plots draw the right numbers, and render."""

import numpy as np
import pandas as pd
import pytest
from helpers import smooth, trained
from matplotlib import pyplot
from matplotlib.figure import Figure

import fastbp
from fastbp import plot


@pytest.fixture
def ax():
    figure = Figure(figsize=(4, 3), dpi=40)
    yield figure.add_subplot()
    figure.draw_without_rendering()


@pytest.fixture(scope="module")
def frames():
    X, y = smooth(60)
    return pd.DataFrame(X, columns=["a", r"$\bad$", "c"]), pd.DataFrame({"u": y, "v": -y})


@pytest.fixture(scope="module")
def model(frames):
    return fastbp.fit(*frames, hidden=4, activation="tanh", l2=0.1, n_members=2)


def test_history_marks_the_best_iteration(ax):
    report = trained(*smooth(), validation=0.2)[1]
    assert plot.history(report, ax=ax) is ax
    training, _, best = ax.lines
    assert np.array_equal(training.get_ydata(), report.history["loss"])
    assert best.get_xydata().tolist() == [[report.best_iteration, report.validation_loss]]


def test_without_axes_a_new_figure_is_made():
    ax = plot.history(trained(*smooth())[1], against="time")
    assert ax.get_xlabel() == "seconds" and pyplot.fignum_exists(ax.figure.number)
    pyplot.close(ax.figure)


def test_regression_draws_the_named_output(model, frames, ax):
    X, y = frames
    plot.regression(model, X, y[["v", "u"]], output="v", ax=ax)
    assert np.array_equal(ax.collections[-1].get_offsets(), np.c_[y.v, model.predict(X)[:, 1]])
    intervals = np.array(ax.collections[0].get_segments())[:, :, 1].T
    np.testing.assert_allclose(intervals, np.array(model.predict_interval(X))[:, :, 1])


def test_residuals_skip_missing_targets(model, frames, ax):
    X, y = frames[0], frames[1].copy()
    y.loc[0, "u"] = np.nan
    plot.residuals(model, X, y, against=1, ax=ax)
    wanted = np.c_[X.iloc[:, 1], y.u - model.predict(X)[:, 0]][1:]
    np.testing.assert_allclose(ax.collections[-1].get_offsets(), wanted)


def test_network_draws_each_weight_and_thins_wide_layers(model, ax):
    plot.network(fastbp.Network([3, 100, 2], bypass=True), most_units=5, ax=ax)
    assert [len(links.get_segments()) for links in ax.collections[:3]] == [15, 10, 6]
    ax.clear()
    assert [text.get_text() for text in plot.network(model, ax=ax).texts][-2:] == ["u", "v"]


def test_the_error_surface_is_the_loss_and_ends_on_the_weights(ax):
    X, y = smooth()
    net = fastbp.Network([3, 1])
    path = plot.WeightPath(net)
    report = fastbp.train(net, X, y, callback=path)
    before = net.weights.copy()
    plot.error_surface(net, X, y, weights=(0, 3), path=path, span=1, resolution=11, ax=ax)
    assert np.array_equal(net.weights, before) and len(path) == report.iterations + 1
    assert ax.collections[0].zmin == pytest.approx(np.log10(report.loss))
    np.testing.assert_allclose(ax.lines[0].get_xydata(), np.array(path)[:, [0, 3]], atol=1e-12)


@pytest.mark.parametrize("projection", [None, "3d"])
def test_the_main_directions_hold_a_flat_path(projection):
    X, y = smooth()
    net = trained(X, y)[0]
    moves = np.random.default_rng(0).standard_normal((2, len(net.weights)))
    path = net.weights + np.array([[1, 0], [1, 1], [0, 0]]) @ moves
    ax = Figure().add_subplot(projection=projection)
    plot.error_surface(net, X, y, path=path, resolution=5, ax=ax)
    drawn = ax.lines[0].get_xydata()
    assert np.linalg.norm(drawn[1] - drawn[0]) == pytest.approx(np.linalg.norm(moves[1]))
    ax.figure.draw_without_rendering()


def test_wrong_arguments_are_named(model, frames):
    net = model.members[0]
    for call, message in [
        (lambda: plot.history(model), "report"),
        (lambda: plot.regression(model, *frames, output="w"), "output is 'w'"),
        (lambda: plot.residuals(model, *frames, against=3), "against"),
        (lambda: plot.error_surface(model, *frames), "one member"),
        (lambda: plot.error_surface(net, *frames), "two weights"),
        (lambda: plot.error_surface(net, *frames, weights=(1, 1)), "different"),
        (lambda: plot.error_surface(net, *frames, path=[[1, 2]]), "path"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()


def test_a_series_names_its_axis():
    X, y = smooth(20)
    ax = fastbp.plot.regression(fastbp.Network([3, 1]), X, pd.Series(y, name="yield"))
    assert ax.get_xlabel() == "true yield"
