"""From the users' experiments to checked records, with time along the rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from .. import _frames
from .._inputs import as_matrix, as_weights, check_finite
from .._types import Array, Names, Table


@dataclass(frozen=True)
class Record:
    """One experiment, or a stretch of one. With no input, `u` has no columns."""

    u: Array
    y: Array
    weights: Array | None = None
    has_missing: bool = False

    def __len__(self) -> int:
        return len(self.y)

    def cut(self, first: int, stop: int) -> "Record":
        weights = None if self.weights is None else self.weights[first:stop]
        return Record(self.u[first:stop], self.y[first:stop], weights, self.has_missing)


@dataclass
class Columns:
    """What is known of the columns of u or y. The first table that is read fills in the rest."""

    count: int | None = None
    names: Names = None

    def read(self, data: Table, name: str, *, allow_nan: bool = False) -> tuple[Array, bool]:
        """A checked matrix, and whether it has NaN."""
        if (
            self.count
            and isinstance(data, list | tuple | np.ndarray)
            and np.shape(data[:1]) == (0,)
        ):
            return np.empty((0, self.count)), False
        values, names, _ = as_matrix(data, name, self.count, self.names)
        self.count, self.names = values.shape[1], self.names or names
        return values, check_finite(values, name, names, allow_nan=allow_nan)

    def read_inputs(self, data: Table, name: str, n_rows: int) -> Array:
        """As `read`; with no input, `n_rows` rows of no columns."""
        if data is None and self.count:
            raise ValueError(f"{name} is None, but the model has inputs.")
        if data is None or (self.count in (0, None) and getattr(data, "shape", ())[1:] == (0,)):
            self.count = 0
            return np.empty((n_rows if data is None else len(data), 0))
        if self.count == 0:
            raise ValueError(f"The model has no inputs, so {name} must be None.")
        return self.read(data, name)[0]

    def holds_experiments(self, data: Table) -> bool:
        """Whether `data` is a list of experiments, and not one experiment as a list of rows."""
        if not isinstance(data, list | tuple) or not data or np.ndim(data[0]) == 0:
            return False
        if np.ndim(data[0]) > 1:
            return True
        length = len(data[0])
        if self.count is not None:
            return self.count == 1 and length != 1
        return length > (len(data) if isinstance(data[0], list | tuple) else 1)


@contextmanager
def naming(place: str | None) -> Iterator[None]:
    """Says where an error about the data arose."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if place is None:
            raise
        raise type(error)(f"In {place}: {error}") from None


def experiments(listed: bool, **tables: Table) -> Iterator[tuple[str | None, tuple[Table, ...]]]:
    """Each experiment's name for errors and its tables. The last of `tables` sets their number."""
    if not listed:
        yield None, tuple(tables.values())
        return
    last_name, last = list(tables.items())[-1]
    for name, data in tables.items():
        if data is not None and not (isinstance(data, list | tuple) and len(data) == len(last)):
            raise ValueError(
                f"{last_name} is a list of {len(last)} experiments, so {name} must be one too."
            )
    for i in range(len(last)):
        yield f"experiment {i}", tuple(None if t is None else t[i] for t in tables.values())


def read_record(
    u: Table, y: Table, weights: Table, inputs: Columns, outputs: Columns, suffix: str = ""
) -> Record:
    u_name, y_name = f"u{suffix}", f"y{suffix}"
    _frames.check_row_order(**{u_name: u, y_name: y, "sample_weight": weights})
    targets, has_missing = outputs.read(y, y_name, allow_nan=True)
    drive = inputs.read_inputs(u, u_name, len(targets))
    if len(drive) != len(targets):
        turned = len(drive) == targets.shape[1] or len(targets) == drive.shape[1]
        raise ValueError(
            f"{u_name} has {len(drive)} rows, but {y_name} has {len(targets)}. Give each a row "
            f"for every time step{': transpose whichever has time in columns' if turned else ''}."
        )
    checked = None if weights is None else as_weights(weights, len(targets))
    return Record(drive, targets, checked, has_missing)


def read_records(
    u: Table, y: Table, weights: Table, inputs: Columns, outputs: Columns, warmup: int
) -> list[Record]:
    """Every experiment. Each must have a row to predict after its first `warmup`."""
    listed = outputs.holds_experiments(y)
    if not listed and inputs.count and inputs.holds_experiments(u):
        raise ValueError(f"u is a list of {len(u)} experiments, so y must be one too.")
    records = []
    for place, tables in experiments(listed, u=u, sample_weight=weights, y=y):
        with naming(place):
            record = read_record(tables[0], tables[2], tables[1], inputs, outputs)
            if len(record) <= warmup:
                raise ValueError(
                    f"y has {len(record)} rows, which is too short: the lags take the first "
                    f"{warmup} (the warmup), and at least one more is needed. Rows are time steps."
                )
        records.append(record)
    return records


def complete_starts(y: Array, depths: Array, warmup: int) -> Array:
    """The rows from `warmup` to len(y) before which each column has `depths` measured rows."""
    complete = np.ones(len(y) + 1 - warmup, bool)
    for column, depth in enumerate(depths):
        missing = np.concatenate([[0], np.cumsum(np.isnan(y[:, column]))])
        complete &= missing[warmup:] == missing[warmup - depth : len(missing) - depth]
    return warmup + np.flatnonzero(complete)
