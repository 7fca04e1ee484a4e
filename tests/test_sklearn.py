"""The scikit-learn estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import rmse, run_python, smooth
from sklearn.datasets import load_iris
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import estimator_html_repr
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastbp
from fastbp.sklearn import MLPClassifier, MLPRegressor

QUICK = {"activation": "tanh", "alpha": 0.1, "n_members": 1, "max_iter": 8}


@parametrize_with_checks(
    [MLPRegressor(4, **QUICK, threads=1), MLPClassifier(4, **QUICK, threads=1)]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_it_is_fit_under_other_names():
    X, y = smooth(80)
    estimator = MLPRegressor((4,), "identity", alpha=0.5, n_members=2, random_state=3).fit(X, y)
    model = fastbp.fit(X, y, hidden=[4], activation="linear", l2=0.5, n_members=2, seed=3)
    mean, deviation = estimator.predict(X, return_std=True)
    assert np.array_equal(mean, model.predict(X))
    assert np.array_equal(deviation, model.predict_std(X))


def test_defaults_classify_iris():
    X, y = load_iris(return_X_y=True, as_frame=True)
    estimator = MLPClassifier(random_state=0).fit(X[::2], y[::2])
    assert estimator.score(X[1::2], y[1::2]) > 0.92
    assert estimator.model_.input_names == tuple(X.columns)


def test_grid_search_of_a_pipeline_in_workers(tmp_path):
    code = """
        from helpers import smooth
        from sklearn.model_selection import GridSearchCV
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler
        from fastbp.sklearn import MLPRegressor
        pipeline = make_pipeline(StandardScaler(), MLPRegressor(alpha=0.01, n_members=1))
        grid = {"mlpregressor__hidden_layer_sizes": [(), (8,)]}
        search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2).fit(*smooth())
        print(*search.best_params_.values(), search.best_score_ > 0.95)
    """
    assert run_python(code, cwd=tmp_path).stdout == "(8,) True\n"


def test_partial_fit_learns_from_batches_of_any_size_and_pickles():
    X, y = smooth(400)
    estimator = MLPRegressor(solver=fastbp.Adam(0.01), random_state=0)
    for _ in range(60):
        for rows in np.split(np.arange(400), [150, 151]):
            estimator.partial_fit(X[rows], y[rows])
    assert rmse(estimator.predict(X), y) < 0.2
    twin = pickle.loads(pickle.dumps(estimator))
    assert np.array_equal(twin.partial_fit(X, y).predict(X), estimator.partial_fit(X, y).predict(X))


@pytest.mark.parametrize("solver", ["adam", "sgd"])
def test_a_batch_that_diverges_leaves_no_trace(solver):
    X, y = smooth()
    hurt, spared = (MLPRegressor(5, solver=solver, random_state=0).partial_fit(X, y) for _ in "ab")
    with pytest.raises(ValueError, match="diverged on this batch"):
        hurt.partial_fit(X, 1e300 * y)
    assert np.array_equal(hurt.partial_fit(X, y).predict(X), spared.partial_fit(X, y).predict(X))


def test_partial_fit_goes_on_from_fit():
    X, y = smooth()
    estimator = MLPRegressor(8, "tanh", n_members=2, random_state=0).fit(X, y)
    assert rmse(estimator.partial_fit(X[:50], y[:50]).predict(X), y) < 0.07


def test_partial_fit_takes_batches_that_lack_a_class():
    X, codes = load_iris(return_X_y=True)
    y = np.array(["a", "b", "c"])[codes]
    estimator = MLPClassifier(random_state=0)
    with pytest.raises(ValueError, match="classes must be passed"):
        estimator.partial_fit(X, y)
    estimator.partial_fit(X[:100], y[:100], classes=["c", "b", "a"])
    for _ in range(60):
        estimator.partial_fit(X, y)
    assert estimator.score(X, y) > 0.93
    with pytest.raises(ValueError, match="'d'"):
        estimator.partial_fit(X[:1], ["d"])


@pytest.mark.parametrize("class_weight", ["balanced", {True: 9}])
def test_class_weight_evens_out_a_rare_class(class_weight):
    X, y = np.random.default_rng(0).standard_normal((400, 1)), np.arange(400) < 40
    estimator = MLPClassifier((), class_weight=class_weight, random_state=0).fit(X, y)
    assert estimator.predict_proba(X)[:, 1].mean() == pytest.approx(0.5, abs=0.03)


def test_one_hot_targets_stay_several_labels():
    X = smooth()[0]
    y = np.column_stack([X[:, 0] > 0, X[:, 0] <= 0]).astype(int)
    estimator = MLPClassifier(4, **QUICK, random_state=0).fit(X, y)
    assert estimator.score(X, y) > 0.95
    assert estimator.partial_fit(X, y).predict(X).shape == y.shape


def test_frames_that_would_mislead_are_refused():
    X = pd.DataFrame({"size": np.arange(20.0), "kind": pd.Categorical([1, 2] * 10)})
    with pytest.raises(TypeError, match="'kind' of X is categorical"):
        MLPRegressor().fit(X, X["size"])
    with pytest.raises(ValueError, match="different orders"):
        MLPRegressor().fit(X[["size"]], X["size"][::-1])


@pytest.mark.parametrize("kind", [MLPRegressor, MLPClassifier])
@pytest.mark.parametrize("first", ["fit", "partial_fit"])
def test_the_columns_of_y_keep_their_names_and_are_matched_by_them(kind, first):
    X = smooth(60)[0]
    y = pd.DataFrame({"wet": X[:, 0] > 0, "hot": X[:, 1] > 0}).astype(int)
    one, other = (getattr(kind(4, **QUICK, random_state=0), first)(X, y) for _ in range(2))
    one.partial_fit(X, y)
    other.partial_fit(X, y[["hot", "wet"]])
    assert one.model_.output_names == other.model_.output_names == ("wet", "hot")
    assert np.array_equal(one.model_.members[0].weights, other.model_.members[0].weights)
    with pytest.raises(ValueError, match="lacks column 'hot'"):
        one.partial_fit(X, y.rename(columns={"hot": "cold"}))
    assert one.fit(X, y.to_numpy()).model_.output_names is None


def test_a_frame_of_one_column_of_labels_names_no_output():
    X = smooth(60)[0]
    with pytest.warns(DataConversionWarning):
        estimator = MLPClassifier(4, **QUICK).fit(X, pd.DataFrame({"wet": X[:, 0] > 0}))
    assert estimator.model_.output_names is None


def test_log_probabilities_stay_finite_where_a_probability_underflows():
    X = np.linspace(-1, 1, 40)[:, None]
    estimator = MLPClassifier((), **QUICK, random_state=0).fit(X, X[:, 0] > 0)
    assert np.array_equal(estimator.predict_log_proba(X), np.log(estimator.predict_proba(X)))
    assert estimator.predict_log_proba([[1e30]])[0] == pytest.approx([-708.4, 0], abs=1)


@pytest.mark.parametrize("n_members", [1, 2])
def test_predict_keeps_scikit_learns_checks_and_messages(n_members):
    X, y = smooth(40)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    given = {"solver": "lm", "alpha": 0.1, "n_members": n_members, "random_state": 0}
    plain, named = (MLPRegressor(3, "tanh", **given).fit(rows, y) for rows in (X, frame))
    assert np.array_equal(plain.predict(X), plain.predict(X.tolist()))
    assert np.array_equal(named.predict(frame), plain.predict(X))
    for model, rows, message in (
        (plain, X[0], "Expected 2D array"),
        (plain, X[:0], "0 sample"),
        (plain, X[:, :2], "is expecting 3 features"),
        (plain, np.where(X > 0.9, np.nan, X), "Input X contains NaN"),
        (named, frame[:0], "0 sample"),
        (named, frame.where(frame < 0.9, np.inf), "Input X contains infinity"),
        (named, frame[["b", "a", "c"]], "same order"),
    ):
        with pytest.raises(ValueError, match=message):
            model.predict(rows)
    for model, rows in ((plain, frame), (named, X)):
        with pytest.warns(UserWarning, match="feature names"):
            model.predict(rows)


@pytest.mark.parametrize("given", [{"alpha": -1}, {"alpha": "none"}, {"solver": "newton"}])
def test_a_bad_parameter_is_named_as_it_was_given(given):
    with pytest.raises(ValueError, match=f"^{next(iter(given))} "):
        MLPRegressor(**given).fit(*smooth(20))


def test_a_column_name_stays_text_in_html():
    X, y = smooth(20)
    estimator = MLPRegressor(4, **QUICK).fit(pd.DataFrame(X, columns=["<blink>", "b", "c"]), y)
    assert "<blink>" not in estimator_html_repr(estimator)


@pytest.mark.parametrize("learn", ["fit", "partial_fit"])
def test_the_dtype_reaches_the_model(learn):
    X, y = smooth()
    estimator = MLPRegressor(3, "tanh", solver="adam", alpha=0.1, max_iter=2, dtype="float32")
    assert getattr(estimator, learn)(X, y).predict(X).dtype == np.float32


def test_a_sure_float32_classifier_has_finite_log_probabilities():
    X = smooth()[0]
    settings = {"solver": "lbfgs", "alpha": 1e-3, "n_members": 1, "random_state": 0}
    model = MLPClassifier(8, "relu", **settings, dtype="float32").fit(X, X[:, 0] > 0)
    assert model.predict_proba(1e4 * X).min() == 0
    assert np.isfinite(model.predict_log_proba(1e4 * X)).all()
