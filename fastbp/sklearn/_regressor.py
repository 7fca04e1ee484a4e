"""The regressor."""

from typing import Any

from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from .._ensemble import Ensemble
from .._types import Table
from ._base import Estimator
from ._batches import learn_batch, takes_batches


class MLPRegressor(RegressorMixin, Estimator):  # type: ignore[misc]
    """A regressor that chooses its own size, method and penalty, and scales its own data.

    Parameters
    ----------
    hidden_layer_sizes, activation, solver, alpha
        :func:`fastbp.fit`'s `hidden`, `activation`, `method` and `l2`. ``"identity"`` is
        ``"linear"``.
    n_members, max_iter, max_time, threads, dtype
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

    @available_if(takes_batches)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Table, y: Table, sample_weight: Table = None) -> "MLPRegressor":
        """Train for one epoch on X (n, n_features) and y (n,) or (n, n_outputs).

        The first hundred or so rows set the scaling.
        """
        X, y = self._validate(X, y, reset=not hasattr(self, "model_"), sample_weight=sample_weight)
        learn_batch(self, X, y, "linear", sample_weight, None)
        return self

    def predict(self, X: Table, return_std: bool = False) -> Any:
        """Return predictions in the shape of y and, with `return_std`, their deviations."""
        if return_std:
            return tuple(self._ask(X, Ensemble.predict, Ensemble.predict_std))
        return self._ask(X, Ensemble.predict)[0]
