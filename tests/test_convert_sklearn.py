import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, smooth, tolerance_for
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from fastbp.convert import from_sklearn

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, y = smooth(60)


def mlp(kind=MLPRegressor, **options):
    return kind(**{"hidden_layer_sizes": (5, 4), "max_iter": 3, "random_state": 0} | options)


@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
def test_regressor(activation, dtype):
    rows, targets = X.astype(dtype), np.c_[y, -y].astype(dtype)
    estimator = mlp(activation=activation).fit(rows, targets)
    net = from_sklearn(estimator)
    assert net.dtype == dtype
    assert_close(net.predict(rows), estimator.predict(rows), tolerance_for(dtype))


@pytest.mark.parametrize(
    ("labels", "columns"),
    [(y > 0, slice(1, 2)), (np.digitize(y, [-0.5, 0.5]), slice(None)), (X > 0, slice(None))],
)
def test_classifier_gives_probabilities(labels, columns):
    estimator = make_pipeline(StandardScaler(), mlp(MLPClassifier)).fit(X, labels)
    assert_close(from_sklearn(estimator).predict(X), estimator.predict_proba(X)[:, columns], 1e-13)


@pytest.mark.parametrize(
    "labels", [np.where(y > 0, "high", "low"), 5 * np.digitize(y, [-0.5, 0.5]), X > 0]
)
def test_a_classifier_keeps_its_labels_on_request(labels):
    estimator = make_pipeline(StandardScaler(), mlp(MLPClassifier)).fit(X, labels)
    model = from_sklearn(estimator, labels=True)
    assert np.array_equal(model.classes, estimator.classes_)
    assert np.array_equal(model.predict(X), estimator.predict(X))
    assert_close(model.predict_proba(X), estimator.predict_proba(X), 1e-13)
    with pytest.raises(ValueError, match="for a classifier"):
        from_sklearn(mlp().fit(X, y), labels=True)


@pytest.mark.parametrize(
    "steps",
    [
        [StandardScaler()],
        [StandardScaler(with_mean=False)],
        [StandardScaler(with_std=False), "passthrough"],
        [StandardScaler(with_mean=False), make_pipeline(StandardScaler())],
    ],
)
def test_scalers_and_names(steps):
    frame = pd.DataFrame(X * [1e3, 1, 0] + 7, columns=["a", "b", "constant"])
    estimator = make_pipeline(*steps, mlp()).fit(frame, y)
    net, moved = from_sklearn(estimator), frame + 1
    assert net.input_names == ("a", "b", "constant")
    assert_close(net.predict(moved.iloc[:, ::-1])[:, 0], estimator.predict(moved), 1e-12)


def test_a_large_offset_costs_no_digits():
    estimator = make_pipeline(StandardScaler(), mlp()).fit(X + 1e9, y)
    assert_close(from_sklearn(estimator).predict(X + 1e9)[:, 0], estimator.predict(X + 1e9), 1e-13)


def test_scaled_targets():
    inner = make_pipeline(StandardScaler(), mlp())
    estimator = TransformedTargetRegressor(inner, transformer=StandardScaler()).fit(X, 50 * y + 9)
    assert_close(from_sklearn(estimator).predict(X)[:, 0], estimator.predict(X), 1e-13)


def test_what_is_unsupported_is_named():
    with pytest.raises(ValueError, match="PolynomialFeatures"):
        from_sklearn(make_pipeline(PolynomialFeatures(), mlp()).fit(X, y))
    with pytest.raises(ValueError, match="FunctionTransformer"):
        from_sklearn(TransformedTargetRegressor(mlp(), func=np.exp, inverse_func=np.log).fit(X, y))
    with pytest.raises(TypeError, match="Ridge"):
        from_sklearn(make_pipeline(StandardScaler(), Ridge()).fit(X, y))
    with pytest.raises(ValueError, match="not fitted"):
        from_sklearn(mlp())


@pytest.mark.skipif("loss" not in MLPRegressor().get_params(), reason="needs scikit-learn 1.7")
def test_the_poisson_link_is_refused():
    with pytest.raises(ValueError, match="poisson"):
        from_sklearn(mlp(loss="poisson").fit(X, np.exp(y)))
