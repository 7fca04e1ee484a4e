"""The options of a run, checked once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from .._arguments import number, whole_number
from .._core.runtime import count_threads
from .._losses import Huber
from .._types import Array, Table
from .methods import LM, Method, read_method

#: What a resumed run may change: none of these alters the path that the weights take.
ADJUSTABLE = (
    "patience",
    "max_iter",
    "max_time",
    "target_loss",
    "tol",
    "callback",
    "progress",
    "threads",
)


@dataclass
class Options:
    """The keyword arguments of `fastbp.train`, which documents them. They never change."""

    method: Method
    patience: int
    tol: float
    loss: str | Huber | None = None
    l2: float | str = 0.0
    sample_weight: Table = None
    frozen: Array | None = None
    validation: Any = None
    groups: Table = None
    horizon: int | None = None
    max_iter: int = 1000
    max_time: float | None = None
    target_loss: float | None = None
    callback: Callable[[Any], object] | None = None
    progress: bool | str = "auto"
    threads: int | None = None
    seed: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.l2, str):
            number("l2", self.l2)
        elif self.l2 != "evidence":
            raise ValueError(f"l2 is {self.l2!r}. Give a number or 'evidence'.")
        elif not isinstance(self.method, LM):
            raise ValueError("l2='evidence' needs the curvature, so it needs method='lm'.")
        if self.validation is None:
            pass
        elif isinstance(self.validation, Real):
            number("validation", self.validation, below=1)
        elif not (isinstance(self.validation, tuple | list) and len(self.validation) == 2):
            raise TypeError("validation must be a fraction of the rows, or a pair (X, y).")
        if self.groups is not None and not isinstance(self.validation, Real):
            raise ValueError("groups shapes a random split, so give validation as a fraction too.")
        whole_number("patience", self.patience, 1)
        whole_number("max_iter", self.max_iter)
        number("tol", self.tol)
        for name in ("max_time", "target_loss"):
            if getattr(self, name) not in (None, np.inf):
                number(name, getattr(self, name))
        for name, least in (("seed", 0), ("horizon", 1)):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), least)
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be a function of the report, not {self.callback!r}.")
        if self.progress not in ("auto", True, False):
            raise ValueError(f"progress is {self.progress!r}. Choose from: 'auto', True, False.")
        count_threads(self.threads)

    def __getstate__(self) -> dict[str, Any]:
        """A callback is often a lambda, so it never goes into a pickle."""
        return vars(self) | {"callback": None}

    @property
    def fraction(self) -> float:
        """The share of the rows to hold out; 0 if none, or if they are given."""
        return float(self.validation) if isinstance(self.validation, Real) else 0.0

    @property
    def validation_pair(self) -> tuple[Table, Table] | None:
        return tuple(self.validation) if isinstance(self.validation, tuple | list) else None

    def frozen_mask(self, n_weights: int) -> Array | None:
        mask = self.frozen
        if mask is not None and (mask.dtype != bool or mask.shape != (n_weights,)):
            raise ValueError(
                f"frozen must be a boolean mask of shape ({n_weights},), like the weights, but it "
                f"is {mask.dtype} of shape {mask.shape}."
            )
        return mask


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, tuple) and isinstance(b, tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if a is b or np.array_equal(a, b):
        return True
    numeric = all(np.asarray(value).dtype.kind == "f" for value in (a, b))
    return numeric and np.array_equal(a, b, equal_nan=True)


def read_options(arguments: dict[str, Any], earlier: Options | None) -> Options:
    """Options from the arguments that are not None, on top of those of a resumed run."""
    if unknown := arguments.keys() - Options.__dataclass_fields__:
        raise TypeError(f"train has no option {min(unknown)!r}.")
    given = {name: value for name, value in arguments.items() if value is not None}
    if "method" in given:
        given["method"] = read_method(given["method"])
    if "frozen" in given:
        given["frozen"] = np.array(given["frozen"])
    if earlier is None:
        method = given.setdefault("method", LM())
        return Options(**{"patience": method.patience, "tol": method.tol} | given)
    for name, value in given.items():
        if name not in ADJUSTABLE and not _same(value, getattr(earlier, name)):
            raise ValueError(
                f"A resumed run keeps its {name}. Leave it out, or start a new run without resume."
            )
    return replace(earlier, **given)
