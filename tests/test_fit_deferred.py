"""With nothing to search, `fit` trains its members at once and assesses them on first need."""

import copy
import gc
import pickle
import signal
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from helpers import rmse, run_python, smooth

import fastbp
from fastbp.auto import direct, trials

GIVEN = {"hidden": 6, "activation": "tanh", "method": "lm", "l2": "evidence"}


def given_fit(X, y, **options):
    return fastbp.fit(X, y, **GIVEN | {"n_members": 2} | options)


@pytest.fixture
def runs(monkeypatch):
    """For each training so far, whether it was on a fold. `before` and `after` are hooks."""
    train = trials.Trainer.train

    class Runs(list):
        before = staticmethod(lambda trainer: None)
        after = staticmethod(lambda trained: trained)

    def counted(self, recipe, fold, start, threads):
        seen.append(fold is not None)
        seen.before(self)
        return seen.after(train(self, recipe, fold, start, threads))

    seen = Runs()
    monkeypatch.setattr(trials.Trainer, "train", counted)
    return seen


def interrupt_once(runs):
    def interrupt(trainer):
        del runs.before
        signal.raise_signal(signal.SIGINT)
        while not trainer.workers.stopped:
            time.sleep(0.005)

    runs.before = interrupt


@pytest.mark.parametrize(
    "need",
    [
        str,
        pickle.dumps,
        copy.copy,
        lambda model: model.predict_std([0, 0, 0]),
        lambda model: model.extrapolates([0, 0, 0]),
    ],
)
def test_the_folds_wait_for_the_first_need_and_then_the_rows_go(runs, need):
    X, y = smooth(100)
    rows = []
    runs.before = lambda trainer: rows.append(weakref.ref(trainer.sample.data.X))
    model = given_fit(X, y, n_members=1)
    assert rmse(model.predict(X), y) < 0.1 and model.jacobian(X).any() and repr(model)
    assert runs == [False] and rows[0]() is not None
    need(model)
    gc.collect()
    assert runs == [False] + 10 * [True] and rows[0]() is None
    assert "held-out RMSE" in str(model) and len(runs) == 11


def test_the_bits_depend_on_neither_the_moment_nor_the_threads_nor_the_arrays(runs):
    X, y = smooth(200)
    wanted = pickle.dumps(given_fit(X, y, threads=1))
    n_runs = len(runs)
    model = given_fit(X, y, threads=2)
    X[:], y[:] = np.nan, np.nan
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(pickle.dumps, 4 * [model])) == {wanted}
    assert len(runs) == 2 * n_runs


@pytest.mark.parametrize("n_rows", [100, 30_000])
def test_an_interrupted_assessment_can_be_repeated(runs, n_rows):
    X, y = smooth(n_rows)
    options = {"method": "adam", "l2": 0.1, "threads": 1, "hidden": 20, "max_iter": 30}
    model = given_fit(X, y, **options)
    interrupt_once(runs)
    with pytest.raises(KeyboardInterrupt):
        model.predict_std(X)
    assert pickle.dumps(model) == pickle.dumps(given_fit(X, y, **options))


def test_ctrl_c_keeps_members_whose_intervals_admit_it(runs):
    X, y = smooth(6000)
    interrupt_once(runs)
    with pytest.raises(KeyboardInterrupt) as caught:
        given_fit(X, y, n_members=10, threads=1)
    low, high = caught.value.model.predict_interval(X)
    assert ((low < y) & (y < high)).mean() > 0.9
    assert "Cut short by Ctrl-C" in str(caught.value.model)


def test_a_stuck_start_is_replaced(runs):
    def spoil_the_first(trained):
        del runs.after
        trained.net.weights[:] = 0
        return replace(trained, loss=0.5)

    runs.after = spoil_the_first
    model = given_fit(*smooth(100), n_members=3, threads=1)
    assert len(runs) == 4 and [net.weights.any() for net in model.members] == 3 * [True]
    assert "dropped as stuck: 1" in str(model)


def test_large_data_and_time_limits_are_assessed_at_once(runs, monkeypatch):
    given_fit(*smooth(100), max_time=100)
    assert any(runs)
    runs.clear()
    monkeypatch.setattr(direct, "MOST_BYTES", 3000)
    given_fit(*smooth(100))
    assert any(runs)


def test_a_model_can_be_saved_while_python_exits(tmp_path):
    code = f"""
        import atexit, fastbp, helpers
        atexit.register(fastbp.fit(*helpers.smooth(100), **{GIVEN}).save, "model")
    """
    run_python(code, cwd=tmp_path)
    assert fastbp.load(tmp_path / "model").predict_std([0, 0, 0]) < 0.2


@pytest.mark.parametrize("max_time", [None, 1000])
def test_float32_rounds_the_same_model(max_time, tmp_path):
    X, y = smooth()
    twice, single = (given_fit(X, y, max_time=max_time, dtype=d) for d in ("float64", "float32"))
    single.save(tmp_path / "model")
    for model in (single, fastbp.load(tmp_path / "model")):
        assert model.predict(X).dtype == np.float32
        assert not model.members[0].weights.flags.writeable
        np.testing.assert_allclose(model.predict(X), twice.predict(X), atol=1e-5)
        np.testing.assert_allclose(model.predict_interval(X), twice.predict_interval(X), atol=1e-5)
