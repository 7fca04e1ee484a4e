"""Checked rows of inputs and targets, and selections of them that copy no data."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from . import _frames
from ._core.moments import column_moments
from ._core.rows import Rows
from ._inputs import as_matrix, as_weights, check_finite, chunks, place_of, row_of
from ._types import Array, Names, Table

NO_ROW_LEFT = "No row is left to learn from: each has zero weight or only NaN in y."


@dataclass(frozen=True)
class Moments:
    """Weighted statistics of each column. A column with no values has zero for all of them."""

    low: Array
    high: Array
    mean: Array
    deviation: Array
    weight: Array
    #: A column that strays by less than this share of its size differs only by rounding.
    rounding: float = 2.0**-50

    def table(self) -> Array:
        """The five statistics of each column, of shape (5, n_columns)."""
        return np.array([self.low, self.high, self.mean, self.deviation, self.weight])


def pool(parts: list[Moments]) -> Moments:
    """The moments of all the parts' rows together."""
    low, high, mean, deviation, weight = np.stack([part.table() for part in parts], axis=1)
    total = weight.sum(axis=0)
    share, seen = weight / np.where(total > 0, total, 1), (weight > 0) | (total == 0)
    lowest = low.min(axis=0, where=seen, initial=np.inf)
    highest = high.max(axis=0, where=seen, initial=-np.inf)
    centre = (share * mean).sum(axis=0).clip(lowest, highest)
    # Halves, and hypot in place of squares, never overflow.
    halves = np.sqrt(share) * np.hypot(deviation / 2, mean / 2 - centre / 2)
    spread = 2 * np.hypot.reduce(halves, axis=0)
    return Moments(lowest, highest, centre, spread, total, max(part.rounding for part in parts))


@dataclass(frozen=True)
class Dataset:
    """Each entry of `index`, if there is one, picks a run of 2 ** run_bits rows of the arrays."""

    X: Array
    y: Array
    weights: Array | None = None
    index: Array | None = None
    run_bits: int = 0
    has_missing: bool = False
    input_names: Names = None
    output_names: Names = None

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), tuple(getattr(self, name) for name in self.__dataclass_fields__)

    def __len__(self) -> int:
        return len(self.X if self.index is None else self.rows)

    @cached_property
    def mean_weight(self) -> float:
        if self.weights is None:
            return 1.0
        column = Rows(self.weights[:, None], index=self.index, run_bits=self.run_bits)
        _, _, count, total, _ = column_moments(column, np.zeros(1), np.ones(1))
        return float(total[0] / count[0])

    @property
    def total_weight(self) -> float:
        return self.mean_weight * len(self)

    @cached_property
    def rows(self) -> Rows:
        return Rows(self.X, self.y, self.weights, self.mean_weight, self.index, self.run_bits)

    def locate(self, positions: Array) -> Array:
        """The rows of the arrays that are these rows of the dataset."""
        if self.index is None:
            return positions.astype(np.int64, copy=False)
        within = positions & ((1 << self.run_bits) - 1)
        return (self.index[positions >> self.run_bits] << self.run_bits) + within

    def select(self, positions: Array) -> "Dataset":
        return replace(self, index=self.locate(positions), run_bits=0)

    def moments(self, values: Array) -> Moments:
        """Statistics of these rows of `values`, which is X or y."""
        rows = Rows(values, None, self.weights, self.mean_weight, self.index, self.run_bits)
        n = values.shape[1]
        low, high, weight, _, _ = column_moments(rows, np.zeros(n), np.ones(n))
        low, high = np.where(weight > 0, [low, high], 0.0)
        # Moments of values mapped to [-1, 1] neither overflow nor cancel.
        middle, reach = low / 2 + high / 2, np.maximum(high / 2 - low / 2, 1e-300)
        sums = column_moments(rows, middle, 1 / reach)[3:]
        first, second = np.array(sums) / np.where(weight > 0, weight, 1)
        deviation = reach * np.sqrt(np.maximum(second - first**2, 0))
        found = Moments(low, high, middle + reach * first, deviation, weight * self.mean_weight)
        return replace(found, rounding=2.0**-23) if values.dtype == np.float32 else found

    def check_probabilities(self, *, exclusive: bool) -> None:
        """Targets of the cross-entropy lie in [0, 1] and, if `exclusive`, each row sums to 1."""
        for first, chunk in chunks(self.y):
            outside = (chunk < 0) | (chunk > 1 + 1e-6)
            if outside.any():
                row, column = map(int, np.unravel_index(outside.argmax(), outside.shape))
                raise ValueError(
                    f"y has {chunk[row, column]} in "
                    f"{place_of(first + row, column, self.output_names)}, but the cross-entropy "
                    "takes probabilities or one-hot rows. fastbp.fit takes labels."
                )
            if exclusive:
                totals = np.einsum("ij->i", chunk, dtype=np.float64)
                if (wrong := np.abs(totals - 1) > 0.02).any():
                    raise ValueError(
                        f"y sums to {totals[wrong.argmax()]:.4g} in "
                        f"{row_of(first + wrong.argmax())}, but a softmax's targets sum to 1. For "
                        "several labels in a row, use output='logistic'."
                    )


def read_dataset(
    X: Table,
    y: Table,
    sample_weight: Table = None,
    *,
    n_inputs: int | None = None,
    n_outputs: int | None = None,
    input_names: Names = None,
    output_names: Names = None,
    check_inputs: bool = True,
) -> Dataset:
    """Check the user's rows. Those with no weight, or no target at all, are left out."""
    _frames.check_row_order(X=X, y=y, sample_weight=sample_weight)
    inputs, found_inputs, _ = as_matrix(X, "X", n_inputs, input_names)
    if len(inputs) > 1 and n_outputs not in (None, 1) and np.shape(y) == (len(inputs),):
        raise ValueError(
            f"y has one value a row, but the model has {n_outputs} outputs. Give one column for "
            "each; for classes, one-hot rows."
        )
    targets, found_outputs, _ = as_matrix(y, "y", n_outputs, output_names)
    if len(inputs) != len(targets):
        hint = ""
        if len(targets) == inputs.shape[1] or len(inputs) == targets.shape[1]:
            hint = " Rows are samples: transpose whichever has them in columns."
        raise ValueError(f"X has {len(inputs)} rows, but y has {len(targets)}.{hint}")
    if len(inputs) == 0:
        raise ValueError("X has no rows.")
    if check_inputs:
        check_finite(inputs, "X", found_inputs)
    has_missing = check_finite(targets, "y", found_outputs, allow_nan=True)

    weights = None if sample_weight is None else as_weights(sample_weight, len(inputs))
    used = None if weights is None else weights > 0
    if has_missing:
        observed = np.concatenate([~np.isnan(chunk).all(axis=1) for _, chunk in chunks(targets)])
        used = observed if used is None else used & observed
    if used is not None and not used.any():
        raise ValueError(NO_ROW_LEFT)
    index = None if used is None or used.all() else np.flatnonzero(used).astype(np.int64)
    return Dataset(inputs, targets, weights, index, 0, has_missing, found_inputs, found_outputs)
