"""The classifier."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, type_of_target, unique_labels
from sklearn.utils.validation import column_or_1d

from .._ensemble import Ensemble
from .._inputs import as_numbers, as_weights
from .._types import Array, Table
from ._base import Estimator
from ._batches import learn_batch, takes_batches


class MLPClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """A classifier with calibrated probabilities, for labels or a multi-label indicator matrix.

    Parameters
    ----------
    class_weight : "balanced", dict, or a list of dicts for several labels, optional
        Multiplies the weight of each class's rows, so the probabilities shift too.
    hidden_layer_sizes, activation, solver, alpha, n_members, max_iter, max_time, random_state, \
threads, verbose, dtype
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
        dtype: Any = "float64",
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
            dtype=dtype,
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

    @available_if(takes_batches)  # type: ignore[untyped-decorator]
    def partial_fit(
        self, X: Table, y: Table, classes: Table = None, sample_weight: Table = None
    ) -> "MLPClassifier":
        """Train for one epoch on X (n, n_features) and y (n,) or (n, n_labels).

        The first call needs all the `classes`, unless y is an indicator matrix.
        """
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
            learn_batch(self, X, y, "logistic", weights, None)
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
        learn_batch(self, X, one_hot, "softmax", weights, known)
        return self

    def predict(self, X: Table) -> Array:
        """Return labels (n,), or an indicator matrix (n, n_labels)."""
        return self._ask(X, Ensemble.predict)[0]

    def predict_proba(self, X: Table) -> Array:
        """Return the probability of each of `classes_`, of shape (n, n_classes)."""
        return self._ask(X, Ensemble.predict_proba)[0]

    def predict_log_proba(self, X: Table) -> Array:
        """Return the logarithm of `predict_proba`, of shape (n, n_classes)."""
        probabilities = self.predict_proba(X)
        return np.log(np.maximum(probabilities, np.finfo(probabilities.dtype).tiny))
