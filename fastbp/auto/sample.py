"""The user's rows, made ready for the search: labels encoded, copies merged, order shuffled."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from .. import _frames, _memory, _scaling
from .._dataset import Dataset, read_dataset
from .._inputs import as_codes, as_matrix, as_weights
from .._scaling import Scaling
from .._types import Array, Table

TASKS = ("regression", "classification", "multilabel")
#: Equal rows are coincidences, not copies, if targets are discrete and this share of the weight
#: lies on inputs that occur with different targets. They then stay apart, in about this many rows.
CONFLICTING_SHARE, MOST_OBSERVATIONS = 0.5, 5000
#: At most this many distinct inputs, each seen this often, can be a table to be learnt.
TABLE_POINTS, TABLE_REPEATS = 32, 4


@dataclass(frozen=True)
class Sample:
    """Distinct rows in a random order that does not depend on the user's order."""

    #: Its weights have mean 1, since a copy of a row is no new evidence.
    data: Dataset
    #: The user's weight, or number of copies, that a weight of 1 stands for.
    unit_weight: float
    #: The output function of the networks in training. Two classes share one logistic output.
    output: str
    classes: Array | None
    scaling: Scaling
    #: Integer codes: equal for rows with the same inputs, and for rows of one of the user's groups.
    points: Array
    groups: Array | None
    #: The shape of one row of the user's y.
    y_shape: tuple[int, ...]

    @property
    def n_inputs(self) -> int:
        return self.data.X.shape[1]

    @property
    def n_outputs(self) -> int:
        return self.data.y.shape[1]

    @property
    def n_points(self) -> int:
        return int(self.points.max()) + 1

    @property
    def repeats(self) -> float:
        """How many of the user's rows each distinct input stands for, on average."""
        return self.unit_weight * len(self.data) / self.n_points

    @property
    def has_levels(self) -> bool:
        """Whether the inputs are codes that all recur, few or each with a column of its own.

        Nothing then predicts a level that is held out, and the user will never ask for one.
        """
        few = self.n_points <= max(TABLE_POINTS, self.n_inputs + 1)
        return few and self.repeats >= TABLE_REPEATS and not (self.data.X % 1).any()

    @property
    def is_binary(self) -> bool:
        return self.classes is not None and len(self.classes) > self.n_outputs

    def scaled(self, y: Array) -> Array:
        return (y - self.scaling.y_offset) / self.scaling.y_scale

    def cells(self, rows: Array) -> tuple[Array, Array]:
        """The scaled targets of these rows and a weight for each; both zero where y is missing."""
        targets = self.scaled(self.data.y[rows])
        weights = 1.0 if self.data.weights is None else self.data.weights[rows, None]
        return np.nan_to_num(targets), weights * ~np.isnan(targets)


def read_sample(
    X: Table, y: Table, task: str, sample_weight: Table, groups: Table, seed: int
) -> Sample:
    _frames.check_row_order(X=X, y=y, sample_weight=sample_weight, groups=groups)
    if task == "regression":
        data, output, classes = _read_regression(X, y, sample_weight), "linear", None
    elif task == "multilabel" or (np.ndim(y) == 2 and np.shape(y)[1] > 1):
        data, output, classes = _read_indicators(X, y, sample_weight, task)
    else:
        data, output, classes = _read_labels(X, y, sample_weight)
    rows = data.locate(np.arange(len(data)))
    codes = None if groups is None else as_codes(groups, "groups", len(data.X))[1][rows]
    if codes is not None and codes.min() == codes.max():
        raise ValueError("groups names only one group, so none can be held out. Leave it out.")

    points = _refine(np.zeros(len(rows), np.int64), (column[rows] for column in data.X.T))
    targets = (column[rows] for column in data.y.T)
    copies = _refine(points, chain(targets, [] if codes is None else [codes]))
    first = np.empty(copies.max() + 1, np.int64)
    first[copies] = np.arange(len(copies))  # any copy of a row will do
    weights = np.bincount(copies, None if data.weights is None else data.weights[rows])
    if _are_coincidences(points[first], data.y, rows[first], weights):
        pieces = (weights / max(1, weights.sum() / MOST_OBSERVATIONS)).astype(np.int64).clip(1)
        first, weights = np.repeat(first, pieces), np.repeat(weights / pieces, pieces)
    order = np.random.default_rng(seed).permutation(len(first))
    first, weights = first[order], weights[order]

    width = data.X.shape[1] + data.y.shape[1]
    _memory.require(16.0 * len(first) * width, "fit's copy of the data", "Use fastbp.train.")
    merged = replace(
        data,
        X=np.ascontiguousarray(data.X[rows[first]], np.float64),
        y=np.ascontiguousarray(data.y[rows[first]], np.float64),
        weights=None if weights.min() == weights.max() else weights / weights.mean(),
        index=None,
    )
    moments = merged.moments(merged.y)
    if not moments.weight.all():
        column = int(moments.weight.argmin())
        name = data.output_names[column] if data.output_names else column
        raise ValueError(f"Column {name!r} of y holds only NaN. Drop it.")
    scaling = _scaling.standardise(
        merged.moments(merged.X), moments if output == "linear" else None, merged.y.shape[1]
    )
    codes = None if codes is None else codes[first]
    return Sample(
        merged,
        float(weights.mean()),
        output,
        classes,
        scaling,
        points[first],
        codes,
        np.shape(y)[1:],
    )


def _refine(codes: Array, columns: Table) -> Array:
    """Split each code's rows by their values in the columns. New codes follow the sorted order."""
    for column in columns:
        if codes.max() + 1 == len(codes):
            break
        ranks = np.unique(column, return_inverse=True)[1]
        if codes.any():
            ranks = np.unique(codes * len(codes) + ranks, return_inverse=True)[1]
        codes = ranks
    return codes


def _are_coincidences(points: Array, y: Array, rows: Array, weights: Array) -> bool:
    """Whether these distinct rows are the cells of a table of counts, as ratings by group are."""
    conflicting = np.bincount(points)[points] > 1
    if weights[conflicting].sum() < CONFLICTING_SHARE * weights.sum():
        return False
    return 2 * len(np.unique(y[rows], axis=0)) <= len(rows)


def _read_regression(X: Table, y: Table, sample_weight: Table) -> Dataset:
    try:
        as_matrix(y, "y")
    except TypeError as error:
        hint = "" if y is None else " If it holds classes, pass task='classification'."
        raise TypeError(f"{error}{hint}") from None
    return read_dataset(X, y, sample_weight)


def _check_classes(count: int) -> None:
    if count < 2:
        raise ValueError("y holds only one class, so there is nothing to tell apart.")


def _read_labels(X: Table, y: Table, sample_weight: Table) -> tuple[Dataset, str, Array]:
    if np.ndim(y) == 0:
        raise TypeError(f"y is {y!r}. Give one label for each row of X.")
    labels, codes = as_codes(y, "y", np.shape(y)[0])
    data = read_dataset(X, codes, sample_weight)
    used = codes if sample_weight is None else codes[as_weights(sample_weight, len(codes)) > 0]
    present = np.unique(used)
    _check_classes(len(present))
    if labels.dtype.kind == "f" and (labels % 1).any() and 2 * len(present) > max(len(used), 20):
        raise ValueError(
            f"y has {len(present):,} different fractional values in {len(used):,} rows, so they "
            "are not classes. Use task='regression'."
        )
    what = f"A table of {len(present):,} classes"
    _memory.require(100.0 * len(codes) * len(present), what, "Merge rare classes.")
    if len(present) == 2:
        return replace(data, y=codes[:, None] == present[1:]), "logistic", labels[present]
    return replace(data, y=codes[:, None] == present), "softmax", labels[present]


def _read_indicators(
    X: Table, y: Table, sample_weight: Table, task: str
) -> tuple[Dataset, str, Array]:
    """One column a class: one-hot rows or, if some row is not, several labels in a row."""
    data = read_dataset(X, y, sample_weight)
    targets = data.y[data.locate(np.arange(len(data)))]
    if not (np.isin(targets, (0, 1)) | np.isnan(targets)).all():
        raise ValueError(
            "y has a column for each class, but values other than 0 and 1. Give one column of "
            "labels, or fit one model for each column."
        )
    classes = np.array(data.output_names or range(targets.shape[1]))
    if task == "multilabel" or not (targets.sum(axis=1) == 1).all():
        return data, "logistic", classes
    _check_classes(int(targets.any(axis=0).sum()))
    if len(classes) == 2:
        return replace(data, y=data.y[:, 1:], output_names=None), "logistic", classes
    return replace(data, output_names=None), "softmax", classes
