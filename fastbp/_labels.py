"""Class labels as values that a model file can hold."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np

from . import _memory
from ._types import Array


def _read_interval(text: str) -> Any:
    import pandas

    *ends, closed = text.split()
    left, right = (int(end) if end.lstrip("-").isdigit() else float(end) for end in ends)
    return pandas.Interval(left, right, closed)


#: For labels that JSON has no value for, by their type's name: how to write and read one as text.
AS_TEXT: dict[str, tuple[Callable[[Any], str], Callable[[str], Any]]] = {
    "date": (date.isoformat, date.fromisoformat),
    "datetime": (datetime.isoformat, datetime.fromisoformat),
    "Decimal": (str, Decimal),
    "Interval": (lambda label: f"{label.left} {label.right} {label.closed}", _read_interval),
}


@dataclass(frozen=True)
class _OnlyInMemory:
    """Labels that copy and pickle. Saving refuses them, with this `repr` in its message."""

    labels: Array
    example: object

    def __repr__(self) -> str:
        return (
            f"the class {self.example!r}. Pickle this model, or fit with labels that are text, "
            "numbers, dates or intervals of numbers"
        )


def encode(labels: Array) -> dict[str, Any]:
    kind = labels.dtype.kind
    if kind in "mM":
        return {"dtype": labels.dtype.str, "values": labels.astype(np.int64).tolist()}
    if kind == "S":
        return {"dtype": "S", "values": [label.decode("latin-1") for label in labels]}
    values = [label.item() if isinstance(label, np.generic) else label for label in labels]
    odd = [label for label in values if not isinstance(label, str | int | float)]
    if not odd:
        return {"dtype": labels.dtype.str if kind in "biuf" else kind, "values": values}
    # In place of a dtype, the type's name, which a release that does not know it refuses.
    name = type(odd[0]).__name__
    with suppress(AttributeError, ArithmeticError, KeyError, TypeError, ValueError):
        write, read = AS_TEXT[name]
        texts = [write(label) for label in values]
        if list(map(read, texts)) == values:
            return {"dtype": name, "values": texts}
    return {"dtype": "O", "values": _OnlyInMemory(labels, odd[0])}


def decode(state: dict[str, Any]) -> Array:
    if isinstance(state["values"], _OnlyInMemory):
        return state["values"].labels
    if state["dtype"] in AS_TEXT:
        return np.array(list(map(AS_TEXT[state["dtype"]][1], state["values"])), object)
    dtype, values = np.dtype(state["dtype"]), list(state["values"])
    if dtype.kind not in "biufmMOSUT" or dtype.itemsize > 16:
        raise ValueError(f"classes of dtype {dtype} cannot be used")
    if any(isinstance(label, list | dict | np.ndarray) for label in values):
        raise ValueError("each class must be one label")
    if dtype.kind in "SU":
        longest = max(map(len, values), default=0)
        if longest * len(values) > max(_memory.SMALL, 100 * sum(map(len, values))):
            dtype = np.dtype(object)  # fixed-width text would pad every label to the longest
    if dtype.kind == "S":
        values = [label.encode("latin-1") for label in values]
    return np.array(values, dtype)
