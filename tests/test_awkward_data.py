"""`fit`, the estimators and `identify` on data whose shape defeats a plain held-out split."""

import numpy as np
import pytest
from helpers import rmse, smooth

import fastbp
from fastbp.sklearn import MLPClassifier, MLPRegressor


def test_exact_tables_of_levels_are_learnt():
    level, one_hot = np.random.default_rng(0).integers(0, 40, 800), np.eye(40)
    classifier = fastbp.fit(one_hot[level], level % 2, task="classification")
    assert np.array_equal(classifier.predict(one_hot), np.arange(40) % 2)
    x = np.repeat(np.arange(12.0), 50)
    assert rmse(fastbp.fit(x, x % 2).predict(x), x % 2) < 0.1


def test_noisy_levels_get_the_noise_as_their_deviation():
    random = np.random.default_rng(0)
    level = random.integers(0, 30, 600)
    y = random.standard_normal(30)[level] + 0.1 * random.standard_normal(600)
    model = fastbp.fit(np.eye(30)[level], y, hidden=[])
    assert np.median(model.predict_std(np.eye(30))) == pytest.approx(0.1, rel=0.2)


def test_an_output_measured_in_one_group_only():
    X, y = smooth(100)
    targets = np.c_[y, np.where(np.arange(100) < 20, 100 + 10 * y, np.nan)]
    model = fastbp.fit(X, targets, groups=np.arange(100) // 20, hidden=6, n_members=2)
    assert rmse(model.predict(X[:20])[:, 1], targets[:20, 1]) < 5 * y.std()
    assert (model.predict_std(X)[:, 1] > 0.1).all()


def test_labels_of_mixed_types_are_refused():
    with pytest.raises(TypeError, match="mixes labels"):
        fastbp.fit(smooth(4)[0], [1, "a", 1, "a"], task="classification")


@pytest.mark.parametrize("kind", [MLPRegressor, MLPClassifier])
def test_partial_fit_learns_from_one_row_at_a_time(kind):
    X = smooth(80)[0]
    y, extra = (
        (X.sum(1), {}) if kind is MLPRegressor else (X.sum(1) > 0, {"classes": [False, True]})
    )
    model = kind(random_state=0)
    for row in np.arange(500) % 80:
        model.partial_fit(X[[row]], y[[row]], **extra)
    assert model.score(X, y) > 0.9


def test_partial_fit_follows_a_changed_solver():
    X, y = smooth()
    model = MLPRegressor(random_state=0).partial_fit(X, y)
    before = model.predict(X)
    model.set_params(solver=fastbp.Adam(1e-12)).partial_fit(X, y)
    assert rmse(model.predict(X), before) < 1e-8


def test_identify_finds_an_even_function_in_a_short_record():
    u = np.random.default_rng(0).uniform(-2, 2, 250)
    model = fastbp.identify(u[:150], u[:150] ** 2)
    assert rmse(model.simulate(u, u[:150] ** 2)[150:], u[150:] ** 2) < 0.1


def test_outputs_sampled_more_slowly_than_the_inputs():
    u, whole = np.random.default_rng(0).standard_normal(150), np.zeros(150)
    for t in range(2, 150):
        whole[t] = 0.9 * whole[t - 1] - 0.3 * whole[t - 2] + u[t - 1]
    y = np.where(np.arange(150) % 2, np.nan, whole)
    model = fastbp.identify(u, y, input_lags=[1], output_lags=[1, 2], hidden=[])
    assert rmse(model.predict(u, y)[20:], whole[20:]) < 0.1
    assert rmse(model.simulate(u, y[:50])[50:], whole[50:]) < 0.1
    with pytest.raises(ValueError, match="no value in column 1"):
        fastbp.identify(u, np.c_[whole, whole * np.nan])
