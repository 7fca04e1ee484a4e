"""`plot.simulation`."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from feedback import MODELS, random_model
from helpers import assert_close, rmse

import fastbp


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("name", MODELS)
def test_it_draws_the_free_run_and_the_autocorrelation(name):
    model, u, y = random_model(name)
    left, right = fastbp.plot.simulation(model, u, y, start=6, max_lag=3)[-1]
    run = model.simulate(u, y[:6], steps=len(y) - 6)[6:, -1]
    np.testing.assert_array_equal(left.lines[1].get_ydata()[6:], run)
    assert left.get_title() == f"RMSE {rmse(run, y[6:, -1]):.3g}"
    centred = y[6:, -1] - run - (y[6:, -1] - run).mean()
    wanted = np.correlate(centred, centred, "full")[len(run) - 1 :][:4] / (centred @ centred)
    assert_close([stem[1, 1] for stem in right.collections[0].get_segments()], wanted, 1e-12)


def test_it_takes_axes_experiments_gaps_and_a_horizon():
    model, u, y = random_model("plain")
    y[[0, 40]] = np.nan
    given = plt.subplots(2)[1]
    found = fastbp.plot.simulation(model, [u[:25], u[25:]], [y[:25], y[25:]], horizon=2, ax=given)
    assert list(found[0]) == list(given)
    drawn = given[0].lines[1].get_ydata()
    np.testing.assert_array_equal(drawn[25:], model.predict(u[25:], y[25:], horizon=2)[:, 0])
    assert "nan" not in fastbp.plot.simulation(model, u, y)[0, 0].get_title()
    with pytest.raises(ValueError, match="two for each output"):
        fastbp.plot.simulation(model, u, y, ax=given[0])


def test_the_free_run_waits_for_an_output_that_is_sampled_slowly():
    model, u, y = random_model("plain")
    y[np.arange(len(y)) % 4 < 3] = np.nan
    drawn = fastbp.plot.simulation(model, u, y)[0, 0].lines[1].get_ydata()
    np.testing.assert_array_equal(drawn[4:], model.simulate(u, y[:4])[4:, 0])
