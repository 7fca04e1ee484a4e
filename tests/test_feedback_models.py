"""NARX and Elman as functions: simulate, predict, the stepper, files and bad input."""

import copy
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from feedback import MODELS, random_model, reference_run
from helpers import assert_close, tolerance_for
from scipy.signal import lfilter

import fastbp


@pytest.fixture(params=MODELS)
def case(request):
    return random_model(request.param)


@pytest.mark.parametrize("name", MODELS)
def test_simulate_follows_the_regressors(name, dtype, isa):
    model, u, y = random_model(name, dtype=dtype)
    start = model.warmup + 3
    steps = len(y) - start if u is None else None
    found = model.simulate(u, y[:start], steps=steps)
    np.testing.assert_array_equal(found[:start], y[:start])
    assert_close(found[start:], reference_run(model, u, y, start)[start:], tolerance_for(dtype))


def test_stepping_equals_simulating(case):
    model, u, y = case
    start = model.warmup
    wanted = model.simulate(u, y[:start], steps=len(y) - start)
    stepper = model.stepper(None if u is None else u[:start], y[:start])
    found = [stepper.step(None if u is None else u[t]) for t in range(start, len(y))]
    assert_close(found, wanted[start:], 1e-14)


@pytest.mark.parametrize("n_rows", [45, 2500])
@pytest.mark.parametrize("hidden", [[], [1], [70, 3]])
@pytest.mark.parametrize("output_lags", [[], [[1, 2, 12, 30], [11, 13]], [40]], ids=str)
def test_lags_and_layers_of_any_length_are_simulated(output_lags, hidden, n_rows, dtype, isa):
    lags = {"input_lags": [[0, 1, 35], [2]], "output_lags": output_lags}
    model = fastbp.NARX(2, 2, hidden=hidden, dtype=dtype, **lags)
    random = np.random.default_rng(0)
    model.weights = 0.3 * model.weights + 0.05 * random.standard_normal(len(model.weights))
    u, y = random.standard_normal((2, 2, 2 * n_rows)).transpose(0, 2, 1)[:, ::-2]
    y[41:] = np.nan
    assert_close(model.simulate(u, y[:41])[41:], model.predict(u, y)[41:], tolerance_for(dtype))


def test_a_start_with_gaps_or_a_scale_for_each_lag_is_simulated():
    model, u, y = random_model("per column", 900)
    y[8, 0] = y[9:] = np.nan
    assert_close(model.simulate(u, y[:9])[9:], reference_run(model, u, y, 9)[9:], 1e-12)
    scaling = model.network.scaling
    model.network.scaling = replace(scaling, x_offset=np.arange(len(scaling.x_offset)))
    assert_close(model.simulate(u, y[:8])[8:], reference_run(model, u, y, 8)[8:], 1e-12)


def test_a_spike_in_one_stretch_does_not_loosen_the_others():
    network = fastbp.Network.from_arrays([([[1], [0.5]], [0.0])])
    model = fastbp.NARX.from_network(network, 1, input_lags=[0], output_lags=[1])
    u = np.random.default_rng(0).uniform(1, 2, 4000)
    u[2000] = 1e12
    found = model.simulate(u, u[:1])[:, 0]
    np.testing.assert_allclose(found[:2000], lfilter([1], [1, -0.5], u)[:2000], rtol=1e-11)


@pytest.mark.parametrize("n_rows", [2100, 9001, 70_003])
@pytest.mark.parametrize("name", ["plain", "per column"])
def test_a_long_simulation_equals_stepping(name, n_rows, dtype):
    model, u, y = random_model(name, n_rows, dtype)
    y[5:] = np.nan
    assert_close(model.simulate(u, y[:5])[5:], model.predict(u, y)[5:], tolerance_for(dtype))


@pytest.mark.parametrize("n_rows", [500, 1500, 6000, 40_000])
@pytest.mark.parametrize("pole", [0.7, -0.8, 0.9, 0.97, 0.995, 1.0])
def test_a_model_that_forgets_slowly_is_simulated_exactly(pole, n_rows):
    network = fastbp.Network.from_arrays([([[1], [pole]], [0.0])])
    model = fastbp.NARX.from_network(network, 1, input_lags=[0], output_lags=[1])
    u = np.random.default_rng(0).standard_normal(n_rows)
    assert_close(model.simulate(u, u[:1])[:, 0], lfilter([1], [1, -pole], u), 1e-12)


def test_stepping_with_measurements_equals_predicting(case):
    model, u, y = case
    start = model.warmup
    y[start + 4, 0] = np.nan
    stepper = model.stepper(None if u is None else u[:start], y[:start])
    found = [stepper.step(None if u is None else u[t], y=y[t]) for t in range(start, len(y))]
    np.testing.assert_array_equal(found, model.predict(u, y)[start:])
    assert np.isfinite(found).all()


@pytest.mark.parametrize("horizon", [1, 2, 7])
def test_predict_is_a_simulation_from_the_last_measurement(case, horizon):
    model, u, y = case
    found = model.predict(u, y, horizon=horizon)
    first = model.warmup + horizon - 1
    assert np.isnan(found[:first]).all()
    for t in (first, first + 5, len(y) - 1):
        drive = None if u is None else u[: t + 1]
        wanted = model.simulate(drive, y[: t + 1 - horizon], steps=horizon)
        assert_close(found[t], wanted[-1], 1e-14)


def test_a_measurement_never_affects_its_own_prediction(case):
    model, u, y = case
    before = model.predict(u, y)
    y[30] += 1
    after = model.predict(u, y)
    np.testing.assert_array_equal(after[:31], before[:31])
    assert (after[31] != before[31]).any()


def test_linearisation_matches_finite_differences(case):
    model, u, y = case
    stepper = model.stepper(None if u is None else u[:20], y[:20])
    point = np.concatenate([stepper.state, [] if u is None else u[20]])
    n = len(model.state_layout)

    def moved(values):
        twin = stepper.copy()
        twin.state = values[:n]
        output = twin.step(values[n:])
        return np.concatenate([twin.state, output])

    wanted = [(moved(point + h) - moved(point - h)) / 2e-6 for h in 1e-6 * np.eye(len(point))]
    A, B, C, D = stepper.linearize(point[n:])
    assert_close(np.block([[A, B], [C, D]]), np.transpose(wanted), 1e-7)
    np.testing.assert_array_equal(stepper.state, point[:n])


def test_state_holds_what_its_layout_names():
    model, u, y = random_model("per column")
    signals = {"u": u, "y": y}
    wanted = [signals[signal][20 - lag, column] for signal, column, lag in model.state_layout]
    np.testing.assert_array_equal(model.stepper(u[:20], y[:20]).state, wanted)


def test_step_takes_any_row_and_allocates_nothing_with_out():
    model, u, y = random_model("plain")
    stepper, out = model.stepper(u[:5], y[:5]), np.empty(1)
    wanted = stepper.copy().step(np.array([2.0]))
    for row in (2, 2.0, [2], [2.0], (2,), np.float32(2), np.array([[2]]), pd.Series([2])):
        np.testing.assert_array_equal(stepper.copy().step(row), wanted)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(stepper)).step(2), wanted)
    step, rows = stepper.step, iter([2.0] * 1000)
    tracemalloc.start()
    for row in rows:
        step(row, None, out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.nan,), "NaN"),
        ((None,), "has inputs"),
        (([1.0, 2.0],), "takes one"),
        ((1.0, np.inf), "infinity"),
        ((1.0, None, np.empty(2)), "out must"),
    ],
)
def test_a_refused_step_leaves_the_state(arguments, message):
    model, u, y = random_model("plain")
    stepper = model.stepper(u[:5], y[:5])
    state = stepper.state
    with pytest.raises(ValueError, match=message):
        stepper.step(*arguments)
    np.testing.assert_array_equal(stepper.state, state)


def test_lists_of_experiments_give_lists():
    model, u, y = random_model("plain")
    us, ys = [u[:25, 0], u[25:, 0]], [y[:25, 0], y[25:, 0]]
    for i, found in enumerate(model.simulate(us, [part[:4] for part in ys])):
        np.testing.assert_array_equal(found, model.simulate(us[i], ys[i][:4]))
    np.testing.assert_array_equal(model.predict(us, ys)[1], model.predict(us[1], ys[1]))
    np.testing.assert_array_equal(model.predict(u.tolist(), y.tolist()), model.predict(u, y))


def test_copies_and_files_give_the_same_bits(case, tmp_path):
    model, u, y = case
    model.save(tmp_path / "model")
    for twin in (
        fastbp.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
        model.copy(),
    ):
        assert repr(twin) == repr(model)
        assert not np.shares_memory(twin.weights, model.weights)
        np.testing.assert_array_equal(twin.predict(u, y, horizon=3), model.predict(u, y, horizon=3))


@pytest.mark.parametrize(
    "change",
    [
        {"input_lags": [[0, 1, 10**9]]},
        {"input_lags": [[0]]},
        {"output_lags": [[0, 1]]},
        {"output_lags": [[1], [2]]},
        {"input_names": ["a", "b"]},
    ],
)
def test_a_file_that_does_not_add_up_is_refused(change, tmp_path):
    from fastbp import _archive

    _archive.write(tmp_path / "model", "narx", fastbp.NARX(1, 1).__getstate__() | change)
    with pytest.raises(ValueError, match="not a model"):
        fastbp.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"output_lags": [0, 1]}, "lag 0"),
        ({"output_lags": 2}, "ambiguous"),
        ({"input_lags": [[0], 2]}, "ambiguous"),
        ({"input_lags": [-1]}, "at least 0"),
        ({"input_lags": [1.5]}, "whole number"),
        ({"input_lags": range(10**12)}, "at most 10,000"),
        ({"input_lags": [1, 1]}, "repeats"),
        ({"input_lags": [[0]] * 3}, "3 lists for 2 columns"),
        ({"input_lags": [], "output_lags": []}, "no lags"),
        ({"hidden": 10}, r"such as \[10\]"),
    ],
)
def test_bad_structure_is_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastbp.NARX(2, 1, **options)


def test_bad_starts_are_refused():
    model, u, y = random_model("plain")
    for arguments, message in [
        ((u, y[:1]), "at least 2"),
        ((u, y), "nothing is left"),
        ((None, y[:2]), "has inputs"),
        ((u, np.full(3, np.nan)), "only NaN"),
        ((np.where(np.arange(len(u)) == 9, np.nan, 1), y[:2]), "row 9"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.simulate(*arguments)
    with pytest.raises(ValueError, match="steps must"):
        fastbp.NARX(0, 1).simulate(None, y[:2])


def test_a_diverging_simulation_warns():
    network = fastbp.Network.from_arrays([([[10.0]], [0.0])])
    model = fastbp.NARX.from_network(network, 0, input_lags=[], output_lags=[1])
    with pytest.warns(RuntimeWarning, match="diverged"):
        assert model.simulate(None, [1], steps=400)[3, 0] == 1000
