"""Class labels as values that a model file can hold."""

from typing import Any

import numpy as np

from . import _memory
from ._types import Array


def encode(labels: Array) -> dict[str, Any]:
    kind = labels.dtype.kind
    if kind in "mM":
        return {"dtype": labels.dtype.str, "values": labels.astype(np.int64).tolist()}
    if kind == "S":
        return {"dtype": "S", "values": [label.decode("latin-1") for label in labels]}
    values = [label.item() if isinstance(label, np.generic) else label for label in labels]
    for label in values:
        if not isinstance(label, str | int | float):
            raise TypeError(
                f"A model file cannot hold the class {label!r}. Pickle this model, or fit with "
                "labels that are text, numbers or datetime64."
            )
    return {"dtype": labels.dtype.str if kind in "biuf" else kind, "values": values}


def decode(state: dict[str, Any]) -> Array:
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
