"""What both estimators share: their parameters, the checks of their data, and the call of `fit`."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from .. import _frames
from .._arguments import choice, number, whole_number
from .._core.rows import is_readable
from .._ensemble import Ensemble
from .._inputs import as_numbers, as_weights
from .._online import OnlineLearner
from .._types import Array, Names, Table
from ..auto import fit
from ..training.methods import METHODS, Method

#: Sparse formats whose values scikit-learn can check; it converts the others.
SPARSE = ("csr", "csc", "coo")


class Estimator(BaseEstimator):  # type: ignore[misc]
    model_: Ensemble
    #: What `partial_fit` keeps between calls, and the solver that it was made for.
    _learner: OnlineLearner | None
    _learner_solver: Any
    #: The columns of y, if it was a frame. scikit-learn's checks keep only those of X.
    _target_names: Names = None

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
        self.dtype = dtype

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _choices(self) -> dict[str, Any]:
        """The parameters in `fit`'s spelling. Those that it renames are checked under their own."""
        if not isinstance(self.solver, Method | None):
            choice("solver", self.solver, ["auto", *METHODS])
        if isinstance(self.alpha, str):
            choice("alpha", self.alpha, ["auto", "evidence"])
        elif self.alpha is not None:
            number("alpha", self.alpha)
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
        if reset:
            self._target_names = _distinct_names(y)
        elif self.model_.output_names and _frames.is_frame(y):
            y = as_numbers(y, "y", self.model_.output_names)[0]
        return validate_data(
            self, _numbers(X), y, reset=reset, accept_sparse=SPARSE, multi_output=True
        )

    def _ask(self, X: Table, *questions: Callable[..., Array]) -> list[Array]:
        """The answers of these methods of `Ensemble`.

        The model checks the values as it reads them, so plain rows go straight to it. Anything
        else, and anything that it refuses, gets scikit-learn's conversions and messages.
        """
        if self._is_plain(X):
            with suppress(TypeError, ValueError):
                return [ask(self.model_, X, threads=self.threads) for ask in questions]
        check_is_fitted(self)
        inputs = validate_data(self, _numbers(X), reset=False, accept_sparse=SPARSE)
        return [ask(self.model_, inputs, threads=self.threads) for ask in questions]

    def _is_plain(self, X: Table) -> bool:
        """Whether it is a matrix of some rows, named exactly as those that `fit` saw."""
        if not hasattr(self, "model_"):
            return False
        if not hasattr(self, "feature_names_in_"):
            return is_readable(X) and X.ndim == 2 and len(X) > 0
        names = self.feature_names_in_.tolist()
        return _frames.is_frame(X) and len(X) > 0 and _frames.column_labels(X) == names

    def _fit(self, X: Table, y: Table, task: str, sample_weight: Table, groups: Table) -> None:
        self._learner = None
        self._weight_seen = _total_weight(sample_weight, X.shape[0])
        try:
            self._adopt(
                fit(
                    X,
                    y,
                    task=task,
                    **self._choices(),
                    n_members=self.n_members,
                    dtype=self.dtype,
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
        inputs = tuple(getattr(self, "feature_names_in_", ())) or None
        # One column of labels has an output for each class, and names none of them.
        outputs = self._target_names if len(self._target_names or ()) == model.n_outputs else None
        for net in model.members:
            net._adopt_names(inputs, outputs)
        self.model_ = model
        self.n_iter_ = model._iterations


def _numbers(X: Table) -> Table:
    """Refuse a frame's text, dates and categories by name, which scikit-learn would cast."""
    if _frames.is_frame(X):
        as_numbers(X, "X")
    return X


def _distinct_names(y: Table) -> Names:
    names = tuple(map(str, y.columns)) if _frames.is_frame(y) else ()
    return names if 0 < len(names) == len(set(names)) else None


def _total_weight(sample_weight: Table, n_rows: int) -> float:
    return float(n_rows if sample_weight is None else as_weights(sample_weight, n_rows).sum())
