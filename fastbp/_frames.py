"""pandas and Polars frames, recognised without importing either."""

import sys
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ._types import Array, Table

_ENCODE = {
    "text": "Parse it as numbers, or one-hot encode it.",
    "categorical": "One-hot encode it, or cast it to numbers if its order has a meaning.",
    "dates or times": "Convert it to numbers, such as days since a fixed date.",
    "not real numbers": "Convert it to real numbers.",
}


def _is(data: Table, library: str, kind: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(data, getattr(module, kind))


def is_frame(data: Table) -> bool:
    return _is(data, "pandas", "DataFrame") or _is(data, "polars", "DataFrame")


def is_series(data: Table) -> bool:
    return _is(data, "pandas", "Series") or _is(data, "polars", "Series")


def row_labels(data: Table) -> Table:
    """The pandas index, or None."""
    return data.index if _is(data, "pandas", "Series") or _is(data, "pandas", "DataFrame") else None


def as_frame_if_named(data: Table) -> Table:
    """An Arrow table or a list of pandas rows as a frame, so that its names are not lost."""
    if _is(data, "pyarrow", "Table") or _is(data, "pyarrow", "RecordBatch"):
        return data.to_pandas()
    if isinstance(data, list | tuple) and data and _is(data[0], "pandas", "Series"):
        return sys.modules["pandas"].DataFrame(list(data)).reset_index(drop=True)
    return data


def fill_missing(objects: Array) -> Array:
    """With NaN for pandas' own missing value."""
    pandas = sys.modules.get("pandas")
    return objects if pandas is None else np.where(pandas.isna(objects), np.nan, objects)


def refuse(where: str, content: str) -> TypeError:
    return TypeError(f"{where} is {content}. {_ENCODE[content]}")


def _content(column: Table) -> str | None:
    """What the column holds, if it is not numbers."""
    dtype = column.dtype
    if _is(column, "polars", "Series"):
        name = dtype.base_type().__name__
        if dtype.is_numeric() or name in ("Boolean", "Null"):
            return None
        if dtype.is_temporal():
            return "dates or times"
        return {"String": "text", "Categorical": "categorical", "Enum": "categorical"}.get(
            name, "not real numbers"
        )
    if dtype.name == "category" or dtype.name.startswith("dictionary"):
        return "categorical"
    return content_of(np.asarray(column.dropna())) if dtype.kind not in "biuf" else None


def content_of(values: Array) -> str | None:
    """What an array holds, if it is not real numbers."""
    kind = values.dtype.kind
    if kind != "O":
        contents = dict.fromkeys("biuf") | dict.fromkeys("SUT", "text")
        return (contents | dict.fromkeys("mM", "dates or times")).get(kind, "not real numbers")
    for held in {type(value) for value in values.flat} - {type(None)}:
        if issubclass(held, str | bytes):
            return "text"
        if hasattr(held, "strftime") or issubclass(held, np.datetime64 | np.timedelta64):
            return "dates or times"
        if not hasattr(held, "__float__") or issubclass(held, np.complexfloating):
            return "not real numbers"
    return None


def _as_floats(data: Table) -> Array:
    if row_labels(data) is None:
        return data.cast(sys.modules["polars"].Float64).to_numpy()
    return data.to_numpy(dtype=np.float64, na_value=np.nan)


def series_values(series: Table, name: str) -> Array:
    """A series as numbers, with NaN where it has none."""
    if content := _content(series):
        raise refuse(name if series.name in (None, "") else f"{name} ({series.name!r})", content)
    return _as_floats(series)


def column_order(found: Sequence[str], wanted: Sequence[str], name: str) -> list[int]:
    """Where each wanted column is among those found."""
    places = {label: place for place, label in enumerate(found)}
    known = set(wanted)
    faults = [
        f"{fault} {', '.join(map(repr, labels[:10]))}{' and more' if len(labels) > 10 else ''}"
        for fault, labels in (
            ("lacks column", [label for label in wanted if label not in places]),
            ("has unknown column", [label for label in found if label not in known]),
            ("repeats column", [label for label, n in Counter(found).items() if n > 1]),
        )
        if labels
    ]
    if faults:
        raise ValueError(
            f"{name} {'; and '.join(faults)}. Give each of the model's columns once, by name."
        )
    return [places[label] for label in wanted]


def column_labels(frame: Table) -> list[object]:
    """A pandas index is slow to iterate."""
    columns = frame.columns
    return columns if isinstance(columns, list) else columns.tolist()


def _plain_values(frame: Table) -> Array | None:
    """The whole frame at once, if its few distinct dtypes show that it holds only numbers."""
    if row_labels(frame) is None:
        kinds: set[Table] = set(map(type, frame.dtypes))
        others = {kind for kind in kinds if not kind.is_float()}
        if not all(kind.is_integer() or kind.__name__ == "Boolean" for kind in others):
            return None
        is_wide_enough = not others or sys.modules["polars"].Float64 in kinds
        return frame.to_numpy() if is_wide_enough else _as_floats(frame)
    dtypes = frame.dtypes.tolist()
    if not all(issubclass(kind, np.dtype) for kind in set(map(type, dtypes))):
        return None
    codes = {dtype.kind for dtype in set(dtypes)}
    if not codes <= set("biuf"):
        return None
    return frame.to_numpy(np.float64 if "b" in codes else None)


def frame_values(
    frame: Table, name: str, wanted: tuple[str, ...] | None
) -> tuple[Array, tuple[str, ...]]:
    """A frame as a matrix of numbers with its columns in the `wanted` order, and their names."""
    names, order = tuple(map(str, column_labels(frame))), None
    if names != wanted and (wanted or len(set(names)) < len(names)):
        order = column_order(names, wanted or tuple(dict.fromkeys(names)), name)
    if (values := _plain_values(frame)) is None:
        is_pandas = row_labels(frame) is not None
        values = np.empty(frame.shape, order="F")
        for place, label in enumerate(names):
            column = frame.iloc[:, place] if is_pandas else frame.to_series(place)
            if content := _content(column):
                raise refuse(f"Column {label!r} of {name}", content)
            values[:, place] = _as_floats(column)
    if wanted is None or order is None:
        return values, names
    return values[:, order], wanted


def check_row_order(**tables: Table) -> None:
    """Refuse pandas objects that hold the same labels in different orders."""
    indexed = [(name, row_labels(data)) for name, data in tables.items()]
    indexed = [(name, index) for name, index in indexed if index is not None]
    for name, index in indexed[1:]:
        first_name, first = indexed[0]
        if len(index) == len(first) and not index.equals(first) and index.isin(first).all():
            raise ValueError(
                f"{first_name} and {name} have the same index labels in different orders, so the "
                f"pairing of rows is ambiguous. Use {name}.loc[{first_name}.index] to pair by "
                f"label, or {name}.to_numpy() to pair by position."
            )
