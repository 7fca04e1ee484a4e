"""`identify`: what it finds, what it obeys and what it refuses."""

import re
import time

import numpy as np
import pandas as pd
import pytest
from feedback import linear_system
from helpers import ROOT, SLOWDOWN, assert_close, data_table, rmse, run_python
from scipy.signal import lfilter

import fastbp
from fastbp._losses import Loss
from fastbp.dynamics import identification
from fastbp.dynamics.problem import SequenceProblem
from fastbp.dynamics.records import Record
from fastbp.dynamics.search import growing, search, stability
from fastbp.dynamics.windows import cut_windows


@pytest.fixture
def quick(monkeypatch):
    """A tenth of the usual work."""
    monkeypatch.setattr(identification, "WORK_PER_ROOT", identification.WORK_PER_ROOT / 10)
    monkeypatch.setattr(search, "TRIAL_SHARE", 0.2)


def error_on(model, u, y):
    return rmse(model.simulate(u, y[:50])[50:], y[50:]) / y.std()


def valve(n_rows, delay, seed, shape=np.tanh):
    u = np.random.default_rng(seed).uniform(-2, 2, n_rows)
    return u, lfilter([0] * delay + [0.3], [1, -0.7], shape(u))


def test_a_linear_system_gets_a_linear_model(quick):
    model = fastbp.identify(*linear_system(400))
    assert model.hidden == ()
    assert error_on(model, *linear_system(seed=1)) < 1e-7


@pytest.mark.parametrize("shape", [np.tanh, np.square])
def test_dead_time_is_found(shape, quick):
    u, y = valve(3000, 31, 0, shape)
    model = fastbp.identify(u, y + 0.02 * np.random.default_rng(2).standard_normal(3000))
    assert 31 in model.input_lags[0] and model.input_lags[0][0] > 25
    assert error_on(model, *valve(500, 31, 1, shape)) < 0.03


def test_a_long_memory_is_found(quick):
    def system(n_rows, seed):
        u = np.random.default_rng(seed).standard_normal(n_rows)
        return u, np.tanh(lfilter(0.2 * np.cos(0.07 * np.arange(30) ** 2), 1, u))

    assert error_on(fastbp.identify(*system(6000, 0)), *system(500, 1)) < 0.05


def test_given_values_are_obeyed(quick):
    u, y = valve(2700, 1, 0)
    model = fastbp.identify(u, y, input_lags=[1, 60], output_lags=[1], hidden=[3, 2])
    assert (model.input_lags, model.output_lags, model.hidden) == (((1, 60),), ((1,),), (3, 2))
    model = fastbp.identify(u, np.roll(y, -1), output_lags=[2], max_lag=4, feedthrough=False)
    assert model.output_lags == ((2,),)
    assert set(model.input_lags[0]) <= {1, 2, 3, 4}


@pytest.mark.parametrize("n_rows", [130, 900])
def test_threads_and_the_order_of_experiments_do_not_change_the_model(n_rows, quick):
    us, ys = zip(*(valve(n_rows + extra, 2, extra) for extra in (4, 7, 3)), strict=True)
    first = fastbp.identify(us, ys, max_lag=8, threads=1)
    second = fastbp.identify(us[::-1], ys[::-1], max_lag=8, threads=2)
    np.testing.assert_array_equal(first.weights, second.weights)


def test_frames_with_gaps_and_several_outputs(quick):
    def frames(seed):
        (a, p), (b, q) = valve(2700, 1, seed), valve(2700, 5, seed + 1)
        return pd.DataFrame({"a": a, "b": b}), pd.DataFrame({"p": 100 * p, "q": q + p / 2})

    u, y = frames(0)
    model = fastbp.identify(u, y.mask(np.random.default_rng(0).random(y.shape) < 0.05), max_lag=8)
    u, y = frames(2)
    errors = model.simulate(u[["b", "a"]], y[:8]) - y
    assert (errors.std() < 0.05 * y.std()).all()


def test_a_chaotic_series_is_judged_where_it_is_predictable(quick):
    y = [0.3]
    for _ in range(499):
        y.append(3.9 * y[-1] * (1 - y[-1]))
    model = fastbp.identify(None, y[:400])
    assert rmse(model.predict(None, y, horizon=2)[400:], y[400:]) < 0.02


@pytest.mark.parametrize("n_rows", [12, 23, 60])
@pytest.mark.parametrize("kind", ["integers", "constant", "noise", "constant input"])
def test_poor_data_gives_a_finite_model(kind, n_rows, quick):
    random = np.random.default_rng(0)
    u, y = {
        "integers": (None, np.arange(n_rows) % 5),
        "constant": (random.random(n_rows), np.full(n_rows, 7.0)),
        "noise": (random.random((n_rows, 3)), random.random((n_rows, 2))),
        "constant input": (np.ones(n_rows), np.sin(np.arange(n_rows))),
    }[kind]
    model = fastbp.identify(u, y)
    found = model.predict(u, y)[model.warmup :]
    assert np.abs(found - y.mean()).max() < 1e-9 + 5 * y.std()


@pytest.mark.parametrize("seconds", [0, 0.3])
def test_max_time_cuts_the_search_short(seconds):
    u, y = valve(30_000, 3, 0)
    started = time.perf_counter()
    model = fastbp.identify(u, y, max_time=seconds)
    assert time.perf_counter() - started < 5 * SLOWDOWN
    assert error_on(model, u, y) < 0.5


def test_an_interrupt_carries_the_best_model(monkeypatch, quick):
    def interrupt(self):
        raise KeyboardInterrupt

    monkeypatch.setattr(search.Search, "_tune_settings", interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        fastbp.identify(*linear_system())
    assert error_on(caught.value.model, *linear_system(seed=1)) < 0.1


@pytest.mark.parametrize(
    ("n_rows", "options", "message"),
    [
        (6, {}, "too short"),
        (30, {"input_lags": [40]}, "too short"),
        (30, {"output_lags": [0]}, "lag 0"),
        (30, {"output_lags": 3}, "ambiguous"),
        (30, {"hidden": "big"}, "hidden is"),
        (30, {"input_lags": [0], "feedthrough": False}, "feedthrough"),
        (30, {"input_lags": [], "output_lags": []}, "no lags"),
        (30, {"max_lag": 0}, "at least 1"),
        (30, {"max_time": -1}, "max_time"),
    ],
)
def test_bad_requests_are_refused(n_rows, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fastbp.identify(*linear_system(n_rows), **options)


def test_a_grown_model_keeps_its_function():
    u, y = linear_system()
    small = fastbp.NARX(1, 1, input_lags=[1, 4], output_lags=[2], hidden=[3])
    small.weights += 0.1
    large = fastbp.NARX(1, 1, input_lags=range(6), output_lags=[1, 2, 3], hidden=[5])
    growing.embed(small, large)
    assert_close(large.simulate(u, y[:5]), small.simulate(u, y[:5]), 1e-12)


def test_the_fence_has_the_gradient_of_its_penalty():
    random = np.random.default_rng(0)
    model = fastbp.NARX(1, 2, output_lags=[[1, 3], [1, 2]], hidden=[2])
    model.weights = 0.7 * random.standard_normal(len(model.weights))
    assert stability.radius(model) > 1
    records = [Record(random.random((9, 1)), random.random((9, 2)))]
    problem = SequenceProblem(model, records, cut_windows(model, records, 2), Loss("squared"), 1)
    fenced, start = stability.Fenced(problem, model, 1e-4), model.weights
    wanted = [
        fenced.evaluate(start + h, None, False)[0] - fenced.evaluate(start - h, None, False)[0]
        for h in 1e-6 * np.eye(len(start))
    ]
    assert_close(fenced.evaluate(start, None, True)[1], np.sum(wanted, axis=1) / 2e-6, 1e-6)


def test_the_example_runs(tmp_path):
    path = ROOT / "examples" / "identify_system.py"
    printed = run_python(
        f"import runpy; runpy.run_path({str(path)!r}, None, '__main__')", cwd=tmp_path
    )
    assert float(re.search(r"identify: free-run RMSE ([\d.]+)", printed.stdout)[1]) < 0.4
    assert (tmp_path / "simulation.png").exists()


def test_cascaded_tanks():
    u, y = data_table("dynamics", "cascaded-tanks")
    model = fastbp.identify(u[:1024], y[:1024])
    assert stability.radius(model) <= 1
    assert rmse(model.simulate(u[1024:], y[1024:1074])[50:], y[1074:]) < 0.396
