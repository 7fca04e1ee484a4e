"""scikit-learn estimators around :func:`fastbp.fit`."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
except ImportError as error:
    raise ImportError("fastbp.sklearn needs scikit-learn: pip install scikit-learn") from error
from sklearn.utils import check_random_state
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, type_of_target, unique_labels
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from . import _frames
from ._arguments import number, whole_number
from ._dataset import read_dataset
from ._ensemble import Ensemble
from ._inputs import as_numbers, as_weights
from ._network import Network
from ._online import OnlineLearner
from ._types import Array, Table
from .auto import fit
from .auto.fitting import is_auto, read_given
from .training.methods import SGD, Adam, read_method

__all__ = ["MLPClassifier", "MLPRegressor"]

#: What "auto" means in `partial_fit`, which cannot search: units, members and penalty.
ONLINE_UNITS, ONLINE_MEMBERS, ONLINE_L2 = 64, 1, 0.01
#: Sparse formats whose values scikit-learn can check; it converts the others.
SPARSE = ("csr", "csc", "coo")


class _Estimator(BaseEstimator):  # type: ignore[misc]
    model_: Ensemble

    def __init__(
        self,
        hidden_layer_sizes: Any = "auto",
        activation: Any = "auto",
        *,
        solver: Any = "auto",
        alpha: float | str = "auto",
        n_members: int | str = "auto",
        max_iter: int | None = None,
        max_time: float | None = None,
        random_state: Any = None,
        threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.n_members = n_members
        self.max_iter = max_iter
        self.max_time = max_time
        self.random_state = random_state
        self.threads = threads
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _choices(self) -> dict[str, Any]:
        """The parameters in `fit`'s spelling."""
        activation = self.activation
        if isinstance(activation, list | tuple):
            activation = ["linear" if name == "identity" else name for name in activation]
        elif isinstance(activation, str) and activation == "identity":
            activation = "linear"
        return {
            "hidden": self.hidden_layer_sizes,
            "activation": activation,
            "method": self.solver,
            "l2": self.alpha,
        }

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return whole_number("random_state", self.random_state)
        if isinstance(self.random_state, np.random.Generator):
            return int(self.random_state.integers(2**31))
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _validate(self, X: Table, y: Table, *, reset: bool, **rows: Table) -> tuple[Table, Table]:
        _frames.check_row_order(X=X, y=y, **rows)
        if reset and hasattr(self, "model_"):
            del self.model_
        return validate_data(
            self, _numbers(X), y, reset=reset, accept_sparse=SPARSE, multi_output=True
        )

    def _inputs(self, X: Table) -> Table:
        check_is_fitted(self)
        return validate_data(self, _numbers(X), reset=False, accept_sparse=SPARSE)

    def _fit(self, X: Table, y: Table, task: str, sample_weight: Table, groups: Table) -> None:
        self._learner: OnlineLearner | None = None
        self._weight_seen = _total_weight(sample_weight, X.shape[0])
        try:
            self._adopt(
                fit(
                    X,
                    y,
                    task=task,
                    **self._choices(),
                    n_members=self.n_members,
                    sample_weight=sample_weight,
                    groups=groups,
                    max_iter=self.max_iter,
                    max_time=self.max_time,
                    progress=bool(self.verbose),
                    threads=self.threads,
                    seed=self._seed(),
                )
            )
        except KeyboardInterrupt as interrupt:
            if (model := getattr(interrupt, "model", None)) is not None:
                self._adopt(model)
            raise

    def _adopt(self, model: Ensemble) -> None:
        if hasattr(self, "feature_names_in_"):
            for net in model.members:
                net._adopt_names(tuple(self.feature_names_in_), None)
        self.model_ = model
        self.n_iter_ = model._iterations

    def _learn(self, X: Table, y: Table, output: str, weights: Table, classes: Table) -> None:
        """One epoch on these rows, from the fitted members if there are any."""
        given = read_given(**self._choices())
        fitted = self.model_ if hasattr(self, "model_") else None
        data = read_dataset(X, y, weights, n_outputs=fitted.n_outputs if fitted else None)
        if fitted is None or self._learner is None or self._learner_solver != given.method:
            self._learner_solver: Any = given.method
            # A full step from weights that have converged would undo them.
            method = read_method(given.method or (Adam(3e-4) if fitted else Adam()))
            seed, count = (
                self._seed(),
                ONLINE_MEMBERS if is_auto(self.n_members) else self.n_members,
            )
            hidden = (ONLINE_UNITS,) if given.hidden is None else given.hidden
            sizes, activation = [X.shape[1], *hidden, data.y.shape[1]], given.activation or "tanh"
            nets = (
                fitted.members
                if fitted
                else [
                    Network(sizes, activation=activation, output=output, seed=seed + place)
                    for place in range(whole_number("n_members", count, 1))
                ]
            )
            self._learner = OnlineLearner(nets, method, seed)
            self._learner.weight_seen = self._weight_seen if fitted else 0.0
        if hasattr(self, "feature_names_in_"):
            data = replace(data, input_names=tuple(self.feature_names_in_))
        l2 = ONLINE_L2 if given.l2 in (None, "evidence") else number("alpha", given.l2)
        self._learner.learn(data, l2, self.threads)
        self._weight_seen = self._learner.weight_seen
        model = Ensemble(self._learner.nets, classes=classes)
        model._flat = fitted._flat if fitted else output == "linear" and np.ndim(y) == 1
        model._iterations = 1 + (fitted._iterations if fitted else 0)
        self._adopt(model)


def _takes_batches(estimator: _Estimator) -> bool:
    solver = estimator.solver
    if not isinstance(solver, Adam | SGD) and solver not in ("auto", "adam", "sgd"):
        raise AttributeError(f"partial_fit needs solver='adam', 'sgd' or 'auto', not {solver!r}.")
    return True


def _numbers(X: Table) -> Table:
    """Refuse a frame's text, dates and categories by name, which scikit-learn would cast."""
    if _frames.is_frame(X):
        as_numbers(X, "X")
    return X


def _total_weight(sample_weight: Table, n_rows: int) -> float:
    return float(n_rows if sample_weight is None else as_weights(sample_weight, n_rows).sum())


class MLPRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A regressor that chooses its own size, method and penalty, and scales its own data.

    Parameters
    ----------
    hidden_layer_sizes, activation, solver, alpha
        :func:`fastbp.fit`'s `hidden`, `activation`, `method` and `l2`. ``"identity"`` is
        ``"linear"``.
    n_members, max_iter, max_time, threads
        As for :func:`fastbp.fit`.
    random_state : int, RandomState, Generator or None
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    model_ : Ensemble
    n_iter_ : int
        The most iterations or epochs in a member's last run.
    n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(
        self, X: Table, y: Table, sample_weight: Table = None, groups: Table = None
    ) -> "MLPRegressor":
        """Fit to X (n, n_features) and y (n,) or (n, n_outputs). No inner split cuts a group."""
        X, y = self._validate(X, y, reset=True, sample_weight=sample_weight, groups=groups)
        self._fit(X, y, "regression", sample_weight, groups)
        return self

    @available_if(_takes_batches)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Table, y: Table, sample_weight: Table = None) -> "MLPRegressor":
        """Train for one epoch on these rows. The first hundred or so rows set the scaling."""
        X, y = self._validate(X, y, reset=not hasattr(self, "model_"), sample_weight=sample_weight)
        self._learn(X, y, "linear", sample_weight, None)
        return self

    def predict(self, X: Table, return_std: bool = False) -> Any:
        """Return predictions in the shape of y and, with `return_std`, their deviations."""
        inputs = self._inputs(X)
        mean = self.model_.predict(inputs, threads=self.threads)
        return (mean, self.model_.predict_std(inputs, threads=self.threads)) if return_std else mean


class MLPClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A classifier with calibrated probabilities, for labels or a multi-label indicator matrix.

    Parameters
    ----------
    class_weight : "balanced", dict, or a list of dicts for several labels, optional
        Multiplies the weight of each class's rows, so the probabilities shift too.
    hidden_layer_sizes, activation, solver, alpha, n_members, max_iter, max_time, random_state, \
threads, verbose
        As for :class:`MLPRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    model_, n_iter_, n_features_in_, feature_names_in_
        As for :class:`MLPRegressor`.
    """

    def __init__(
        self,
        hidden_layer_sizes: Any = "auto",
        activation: Any = "auto",
        *,
        solver: Any = "auto",
        alpha: float | str = "auto",
        n_members: int | str = "auto",
        max_iter: int | None = None,
        max_time: float | None = None,
        random_state: Any = None,
        threads: int | None = None,
        verbose: bool = False,
        class_weight: Any = None,
    ) -> None:
        super().__init__(
            hidden_layer_sizes,
            activation,
            solver=solver,
            alpha=alpha,
            n_members=n_members,
            max_iter=max_iter,
            max_time=max_time,
            random_state=random_state,
            threads=threads,
            verbose=verbose,
        )
        self.class_weight = class_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _labels(self, y: Table, sample_weight: Table) -> tuple[Array, Table]:
        """Dense labels, and the rows' weights with the classes' in them."""
        if hasattr(y, "toarray"):
            y = as_numbers(y, "y")[0]
        elif y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        if y.ndim == 2 and type_of_target(y) != "multilabel-indicator":
            raise ValueError("y has several columns, so it must hold only 0 and 1.")
        if self.class_weight is None:
            return y, sample_weight
        weights = np.ones(len(y)) if sample_weight is None else as_weights(sample_weight, len(y))
        if self.class_weight != "balanced" or y.ndim == 2:
            return y, weights * compute_sample_weight(self.class_weight, y)
        codes = np.unique(y, return_inverse=True)[1]
        totals = np.bincount(codes, weights)
        shares = np.where(totals > 0, totals, np.inf) * np.count_nonzero(totals)
        return y, weights * totals.sum() / shares[codes]

    def _adopt(self, model: Ensemble) -> None:
        super()._adopt(model)
        self.classes_ = np.array(model.classes)

    def fit(
        self, X: Table, y: Table, sample_weight: Table = None, groups: Table = None
    ) -> "MLPClassifier":
        """Fit to X (n, n_features) and y (n,) or (n, n_labels). No inner split cuts a group."""
        X, y = self._validate(X, y, reset=True, sample_weight=sample_weight, groups=groups)
        y, weights = self._labels(y, sample_weight)
        self._fit(X, y, "multilabel" if y.ndim == 2 else "classification", weights, groups)
        return self

    @available_if(_takes_batches)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: Table, y: Table, classes: Table = None, sample_weight: Table = None
    ) -> "MLPClassifier":
        """Train for one epoch on these rows. The first call needs all the `classes`."""
        if isinstance(self.class_weight, str):
            raise ValueError(
                "class_weight='balanced' needs all the rows at once. For partial_fit, give a dict."
            )
        first = not hasattr(self, "model_")
        X, y = self._validate(X, y, reset=first, sample_weight=sample_weight)
        y, weights = self._labels(y, sample_weight)
        if not first and (y.ndim == 2) != (self.model_.members[0].output == "logistic"):
            raise ValueError("y must keep its form: one label a row, or an indicator matrix.")
        if y.ndim == 2:
            self._learn(X, y, "logistic", weights, None)
            return self
        if first and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        known = unique_labels(classes) if first else self.classes_
        if classes is not None and not np.array_equal(unique_labels(classes), known):
            raise ValueError(f"classes is {classes!r}, but the model's are {known!r}.")
        if len(known) < 2:
            raise ValueError("classes holds only one class, so there is nothing to tell apart.")
        one_hot = y[:, None] == known
        if not (found := one_hot.any(axis=1)).all():
            raise ValueError(f"y has the label {y[found.argmin()]!r}, which is not in {known!r}.")
        self._learn(X, one_hot, "softmax", weights, known)
        return self

    def predict(self, X: Table) -> Array:
        """Return labels (n,), or an indicator matrix (n, n_labels)."""
        inputs = self._inputs(X)
        return self.model_.predict(inputs, threads=self.threads)

    def predict_proba(self, X: Table) -> Array:
        """Return the probability of each of `classes_`, of shape (n, n_classes)."""
        inputs = self._inputs(X)
        return self.model_.predict_proba(inputs, threads=self.threads)

    def predict_log_proba(self, X: Table) -> Array:
        """Return the logarithm of `predict_proba`."""
        return np.log(np.maximum(self.predict_proba(X), sys.float_info.min))
