"""What `fit` chooses, what it obeys, and how it takes users' data."""

import signal
import threading
import time

import numpy as np
import pandas as pd
import pytest
from helpers import data_table, rmse, smooth
from scipy import sparse

import fastbp
from fastbp.auto import trials
from fastbp.auto.folds import make_folds
from fastbp.auto.sample import read_sample

QUICK = {"hidden": 6, "activation": "tanh", "method": "lm", "l2": "evidence", "n_members": 2}


def quick_fit(X, y, **options):
    return fastbp.fit(X, y, **QUICK | options)


def test_suggest_hidden_is_the_classic_rule_within_the_rows():
    assert fastbp.suggest_hidden(10_000, 20, 3) == 23
    assert fastbp.suggest_hidden(10_000, 1, 1) == 8
    assert fastbp.suggest_hidden(220, 20, 1) == 5
    assert fastbp.suggest_hidden(3, 2000, 1) == 2
    with pytest.raises(ValueError, match="n_rows"):
        fastbp.suggest_hidden(0, 1, 1)


def test_defaults_reach_the_noise_and_explain_themselves():
    model = fastbp.fit(*smooth(300))
    X, y = smooth(1000, noise=0, seed=1)
    assert rmse(model.predict(X), y) < 0.03
    assert all(word in str(model) for word in ("held-out RMSE", "linear", "Chosen because"))


def test_it_widens_for_a_wiggly_function():
    x = np.random.default_rng(0).uniform(-1, 1, 250)
    model = fastbp.fit(x, np.sin(20 * x), n_members=2)
    grid = np.linspace(-0.9, 0.9, 200)
    assert rmse(model.predict(grid), np.sin(20 * grid)) < 0.01
    assert len(model.members[0].weights) > 25


@pytest.mark.parametrize("slope", [0, 0.3])
def test_noisy_repeated_rows_do_as_well_as_ridge(slope):
    random = np.random.default_rng(0)
    X = random.standard_normal((2150, 6))
    y = slope * X.sum(axis=1) + random.standard_normal(len(X))
    rows = np.repeat(np.arange(150), random.integers(1, 6, 150))
    ridge = np.linalg.solve(X[:150].T @ X[:150] + 10 * np.eye(6), X[:150].T @ y[:150])
    best = rmse(X[150:] @ ridge * (slope > 0), y[150:])
    assert rmse(fastbp.fit(X[rows], y[rows]).predict(X[150:]), y[150:]) < 1.02 * best


def test_outliers_do_not_spoil_the_fit():
    X, y = smooth(400, noise=0)
    noisy = y + 0.05 * np.random.default_rng(1).standard_cauchy(400)
    assert rmse(fastbp.fit(X, noisy, hidden=8, n_members=2).predict(X), y) < 0.1


def test_irrelevant_inputs_are_turned_down():
    X, y = smooth(300)
    X = np.hstack([X, np.random.default_rng(1).uniform(-1, 1, (300, 12))])
    model = fastbp.fit(X, y, hidden=6, activation="tanh", n_members=2)
    slopes = np.abs(model.jacobian(X)).mean(axis=0)
    assert slopes[3:].max() < 0.05 * slopes[:3].min()


def test_yacht_beats_its_published_error():
    X, y = data_table("regression", "yacht")
    order = np.random.RandomState(1).permutation(len(X))
    model = fastbp.fit(X[order[:277]], y[order[:277]])
    assert rmse(model.predict(X[order[277:]]), y[order[277:]]) < 0.67


@pytest.mark.parametrize("method", ["lm", "adam", "sgd", "rprop", "lbfgs", fastbp.SCG()])
def test_given_values_are_obeyed(method):
    X, y = smooth()
    options = {"hidden": [5, 4], "activation": ["silu", "tanh"], "l2": 0.01, "n_members": 3}
    model = fastbp.fit(X, y, method=method, max_iter=60, **options)
    assert [(net.sizes, net.activation) for net in model.members] == 3 * [
        ((3, 5, 4, 1), ("silu", "tanh"))
    ]
    assert "nothing else was tried" in str(model)
    assert rmse(model.predict(X), y) < 0.4


def test_a_given_l2_is_the_penalty_of_train_on_all_rows():
    X, y = smooth(60)
    weights = np.arange(60) % 4 + 1.0
    net = fastbp.Network([3, 1])
    fastbp.train(net, X, y, l2=50.0, sample_weight=weights)
    model = fastbp.fit(X, y, hidden=[], l2=50.0, sample_weight=weights)
    np.testing.assert_allclose(model.predict(X), net.predict(X)[:, 0], atol=1e-6)


def test_the_seed_decides_the_model_whatever_the_threads():
    X, y = smooth(80)
    one, two = (fastbp.fit(X, y, n_members=3, threads=threads) for threads in (1, 2))
    assert np.array_equal(one.predict_interval(X), two.predict_interval(X))
    assert not np.array_equal(quick_fit(X, y).predict(X), quick_fit(X, y, seed=1).predict(X))


def test_weights_are_repeats_and_order_does_not_matter():
    X, y = smooth(80)
    weights = np.arange(80) % 3
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(80), weights))
    weighted, repeated = quick_fit(X, y, sample_weight=weights), quick_fit(X[rows], y[rows])
    assert np.array_equal(weighted.predict_interval(X), repeated.predict_interval(X))


@pytest.mark.parametrize("task", ["regression", "classification"])
@pytest.mark.parametrize("n_groups", [None, 2, 17])
def test_no_fold_parts_a_group_or_copies(task, n_groups):
    random = np.random.default_rng(0)
    X = random.standard_normal((200, 2))[random.integers(200, size=300)]
    groups = n_groups and random.integers(n_groups, size=300)
    sample = read_sample(X, random.integers(3, size=300), task, None, groups, 0)
    folds = make_folds(sample, 0)
    assert len(folds) == min(n_groups or 5, 5)
    for fold in folds:
        for codes in (sample.data.X[:, 0], sample.groups)[: 2 if n_groups else 1]:
            assert not np.isin(codes[fold.held], codes[fold.training.index]).any()


def test_groups_keep_batch_effects_out_of_the_calibration():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 10)
    X = random.standard_normal((30, 4))[groups] + 0.01 * random.standard_normal((300, 4))
    y = random.standard_normal(30)[groups]
    model = fastbp.fit(X, y, groups=groups, hidden=6, activation="tanh", n_members=2)
    assert 0.6 < np.median(model.predict_std(random.standard_normal((100, 4)))) < 2


def test_equal_rows_in_a_table_of_counts_are_observations():
    x, y, counts = [0, 0, 1, 1], [0, 1, 0, 1], [180, 20, 60, 140]
    model = fastbp.fit(x, y, sample_weight=counts, n_members=2)
    np.testing.assert_allclose(model.predict([0, 1]), [0.1, 0.7], atol=0.02)
    np.testing.assert_allclose(model.predict_std([0, 1]), [0.3, 0.46], atol=0.15)


def test_units_do_not_matter():
    X, y = smooth(100)
    plain, scaled = quick_fit(X, y), quick_fit(X + 1e6, y * 1e-9)
    assert rmse(scaled.predict(X + 1e6) * 1e9, plain.predict(X)) < 0.005
    np.testing.assert_allclose(scaled.predict_std(X + 1e6) * 1e9, plain.predict_std(X), rtol=0.1)


def test_several_outputs_with_missing_cells():
    x = np.linspace(-3, 3, 120)
    true = np.column_stack([100 * np.sin(x), 0.01 * np.cos(x)])
    y = true.copy()
    y[::3, 0] = y[1::5, 1] = np.nan
    model = quick_fit(x, y, hidden=10)
    assert (np.abs(model.predict(x) - true).max(axis=0) < [0.5, 5e-5]).all()
    assert np.isfinite(model.predict_std(x)).all()


@pytest.mark.parametrize("form", [np.ndarray.tolist, np.asfortranarray, sparse.csr_matrix, np.int8])
def test_any_form_of_data_gives_the_same_model(form):
    X, y = smooth(60)
    X = np.round(10 * X)
    assert np.array_equal(quick_fit(form(X), y).predict(form(X)), quick_fit(X, y).predict(X))


@pytest.mark.parametrize("n_rows", [1, 2, 5, 12])
def test_few_rows(n_rows):
    X, y = smooth(n_rows)
    model = fastbp.fit(X, y)
    assert np.abs(model.predict(X) - y).max() <= np.ptp(y) + 1e-6
    assert model.extrapolates(X + 10).all() and not model.extrapolates(X).any()
    if n_rows > 1:
        assert (model.predict_std(X) > 0).all()


def test_constant_columns():
    X, y = smooth(40)
    np.testing.assert_allclose(fastbp.fit(X, np.full(40, 7.0)).predict(X), 7)
    blind = fastbp.fit(np.ones((40, 2)), y)
    np.testing.assert_allclose(blind.predict([[1, 1], [5, 9]]), y.mean(), atol=1e-6)
    assert blind.predict_std([1, 1]) == pytest.approx(y.std(), rel=0.3)


def test_far_more_inputs_than_rows():
    random = np.random.default_rng(0)
    factors = random.standard_normal((138, 2))
    X = factors @ random.standard_normal((2, 1200)) + 0.1 * random.standard_normal((138, 1200))
    model = quick_fit(X[:38], factors[:38, 0], hidden=[])
    assert rmse(model.predict(X[38:]), factors[38:, 0]) < 0.05
    assert np.isfinite(model.predict_std(X)).all()
    assert model.extrapolates(X[38:]).mean() < 0.35


@pytest.mark.parametrize("max_time", [0, 0.3])
@pytest.mark.parametrize("hidden", ["auto", 40])
def test_max_time_cuts_the_work(max_time, hidden):
    X, y = smooth(20_000)
    model = fastbp.fit(X, y, hidden=hidden, max_time=max_time)
    assert "Cut short by max_time" in str(model)
    assert np.isfinite(model.predict_interval(X[:5])).all()


@pytest.mark.parametrize("stage", ["search", "all rows"])
def test_ctrl_c_keeps_the_finished_work(monkeypatch, stage):
    X, y = smooth(150)
    train, sent = trials.Trainer.train, threading.Lock()

    def interrupting(self, recipe, fold, start, threads):
        due = len(recipe.hidden or ()) == 2 if stage == "search" else fold is None
        if due and sent.acquire(blocking=False):
            signal.raise_signal(signal.SIGINT)
            while not self.workers.stopped:
                time.sleep(0.005)
        return train(self, recipe, fold, start, threads)

    monkeypatch.setattr(trials.Trainer, "train", interrupting)
    with pytest.raises(KeyboardInterrupt) as caught:
        fastbp.fit(X, y)
    model = caught.value.model
    assert rmse(model.predict(X), y) < 0.1
    assert "Cut short by Ctrl-C" in str(model) and (model.predict_std(X) > 0).all()
    assert not any(thread.name.startswith("fastbp") for thread in threading.enumerate())


def test_the_progress_bar_shows_only_on_request(capsys):
    quick_fit(*smooth(50))
    assert capsys.readouterr().err == ""
    quick_fit(*smooth(50), progress=True)
    assert "fit" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "ranking"}, "task"),
        ({"hidden": "big"}, "hidden"),
        ({"hidden": [4, 0]}, "hidden"),
        ({"activation": "swish"}, "activation"),
        ({"activation": ["tanh", "relu"]}, "give hidden"),
        ({"method": "newton"}, "method"),
        ({"method": "adam", "l2": "evidence"}, "needs method='lm'"),
        ({"l2": -1}, "l2"),
        ({"n_members": 0}, "n_members"),
        ({"max_time": -1}, "max_time"),
        ({"groups": np.zeros(30)}, "only one group"),
        ({"groups": [1, 2]}, "groups"),
        ({"y": ["a", "b"] * 15}, "task='classification'"),
        ({"y": np.column_stack([np.ones(30), np.full(30, np.nan)])}, "Column 1 of y"),
        ({"X": pd.DataFrame({"water": [np.nan] * 30})}, "row 0, column 'water'"),
        ({"X": np.ones((3, 30))}, "transpose"),
        ({"task": "classification"}, "task='regression'"),
    ],
)
def test_bad_arguments_are_named(options, message):
    X, y = smooth(30)
    with pytest.raises((TypeError, ValueError), match=message):
        fastbp.fit(**{"X": X, "y": y} | options)


def test_a_network_too_large_is_refused():
    with pytest.raises(MemoryError, match="smaller"):
        fastbp.fit(*smooth(30), hidden=[10**6, 10**6])
