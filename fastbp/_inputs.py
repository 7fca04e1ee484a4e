"""From whatever users hold to matrices that the core can read. Nothing is changed in place."""

from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np

from . import _frames, _memory
from ._core.rows import is_readable
from ._core.vectors import is_surely_finite
from ._types import Array, Names, Table

#: Cells looked at in one go, which bounds the temporary arrays.
CHUNK_CELLS = 2**20
#: Where the rows being read start in the user's table, if they are only a part of it.
first_row = ContextVar("first_row", default=0)


def chunks(values: Array) -> Iterator[tuple[int, Array]]:
    """Slices of rows, each with the number of its first row."""
    step = max(1, CHUNK_CELLS * len(values) // max(1, values.size))
    for first in range(0, len(values), step):
        yield first, values[first : first + step]


def as_numbers(data: Table, name: str, wanted: Names = None) -> tuple[Array, Names]:
    """An array of any shape, with its column names. Readable arrays are not copied."""
    names = None
    if is_readable(data):
        return data, None
    data = _frames.as_frame_if_named(data)
    if _frames.is_frame(data):
        data, names = _frames.frame_values(data, name, wanted)
    elif _frames.is_series(data):
        data = _frames.series_values(data, name)
    elif hasattr(data, "toarray"):
        _memory.require(8 * np.prod(data.shape, dtype=float), f"Dense {name}", "Use fewer rows.")
        data = data.toarray()
    elif data is None:
        raise TypeError(f"{name} is None. Give an array, a list or a frame of numbers.")
    try:
        values = np.asarray(data)
    except ValueError as error:
        raise ValueError(f"The rows of {name} differ in length: {error}") from None
    if values.dtype == object:
        if values.ndim == 0 and not hasattr(data, "__float__"):
            raise TypeError(f"{name} is a {type(data).__name__}. Give an array, a list or a frame.")
        values = _frames.fill_missing(values)
    if values.dtype.names:
        raise TypeError(f"{name} is a record array. Give a plain array or a frame.")
    if content := _frames.content_of(values):
        for column in range(values.shape[1] if values.ndim == 2 and values.dtype == object else 0):
            if found := _frames.content_of(values[:, column]):
                raise _frames.refuse(f"Column {column} of {name}", found)
        raise _frames.refuse(name, content)
    if values.ndim == 0:
        values = values.reshape(1)
    if getattr(data, "_mask", None) is not None and np.ma.is_masked(data):
        values = np.where(np.ma.getmaskarray(data), np.nan, values)
    if values.ndim <= 2 and not is_readable(values):
        _memory.require(8 * values.size, f"{name} as float64", "Store it as float32 or float64.")
        values = values.astype(np.float64)
    return values, names


def as_matrix(
    data: Table, name: str, n_columns: int | None = None, wanted: Names = None
) -> tuple[Array, Names, bool]:
    """A matrix of rows, its column names, and whether it came as one flat row.

    A vector is a column of rows, unless several columns are expected.
    """
    if is_readable(data) and data.ndim == 2 and data.shape[1] == n_columns:
        return data, None, False
    labels = _frames.row_labels(data) if wanted and len(wanted) > 1 else None
    values, names = as_numbers(data, name, wanted)
    if values.ndim > 2:
        raise ValueError(f"{name} has shape {values.shape}. Give a matrix with one row a sample.")
    shape = values.shape
    one_row = values.ndim == 1 and n_columns not in (None, 1)
    if values.ndim == 1:
        if one_row and wanted and labels is not None:
            found = list(map(str, labels))
            if labels.inferred_type != "integer" or set(found) == set(wanted):
                values = values[_frames.column_order(found, wanted, name)]
        values = values[None, :] if one_row else values[:, None]
    if n_columns is not None and values.shape[1] != n_columns:
        hint = f" Rows are samples: transpose it, as {name}.T." if shape[0] == n_columns else ""
        raise ValueError(
            f"{name} has shape {shape}, but the model takes {n_columns} "
            f"column{'s' if n_columns > 1 else ''}.{hint}"
        )
    if values.shape[1] == 0:
        raise ValueError(f"{name} has no columns.")
    return values, names, one_row


def row_of(row: int | np.integer) -> str:
    """Every message names a row through this."""
    return f"row {first_row.get() + row}"


def is_finite(values: Array) -> bool:
    return is_surely_finite(values) or bool(np.isfinite(values).all())


def place_of(row: int, column: int, names: Names) -> str:
    return f"{row_of(row)}, column {names[column] if names else column!r}"


def check_finite(values: Array, name: str, names: Names, *, allow_nan: bool = False) -> bool:
    """Refuse infinity, and NaN unless it is allowed. Returns whether there is any NaN."""
    if is_surely_finite(values):
        return False
    has_nan = False
    for first, chunk in chunks(values) if values.dtype.kind == "f" else ():
        if np.isfinite(chunk).all():
            continue
        has_nan = True
        bad = np.isinf(chunk) if allow_nan else ~np.isfinite(chunk)
        if bad.any():
            row, column = map(int, np.unravel_index(bad.argmax(), bad.shape))
            found = "NaN" if np.isnan(chunk[row, column]) else "infinity"
            advice = "Set it to NaN to leave it out." if allow_nan else "Fill or drop it."
            raise ValueError(
                f"{name} has {found} in {place_of(first + row, column, names)}. {advice}"
            )
    return has_nan


def as_weights(data: Table, n_rows: int) -> Array:
    """`sample_weight` as a vector."""
    values = as_matrix(data, "sample_weight", 1)[0]
    if len(values) != n_rows:
        raise ValueError(f"sample_weight has {len(values)} entries for {n_rows} rows.")
    check_finite(values, "sample_weight", None)
    if values.min() < 0:
        raise ValueError(f"sample_weight is negative in {row_of(values.argmin())}. Use 0 or more.")
    return values[:, 0]


def as_codes(data: Table, name: str, n_rows: int) -> tuple[Array, Array]:
    """The distinct labels of a vector, sorted, and each row's place among them."""
    labels = np.asarray(data)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.shape != (n_rows,):
        raise ValueError(
            f"{name} has shape {labels.shape}. Give one label for each of {n_rows} rows."
        )
    if isinstance(data, list | tuple) and labels.dtype.kind == "U":
        labels_as_given = np.asarray(data, dtype=object).ravel()  # NumPy turns NaN into "nan"
    else:
        labels_as_given = labels
    if labels_as_given.dtype == object:
        missing = np.array([x is None or str(x == x) != "True" for x in labels_as_given])
    else:
        missing = labels != labels
    if missing.any():
        raise ValueError(f"{name} has no label in {row_of(missing.argmax())}. Fill or drop it.")
    try:
        if labels_as_given is not labels:
            sorted(set(labels_as_given))  # NumPy would turn 1 and 'a' both into text
        return np.unique(labels, return_inverse=True)
    except TypeError:
        raise TypeError(f"{name} mixes labels of different types. Use one type.") from None
