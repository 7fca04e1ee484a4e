"""Checks of single arguments. Each returns the value in its plain Python type."""

import math
from collections.abc import Collection, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from ._types import Names


def choice(name: str, value: object, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} is {value!r}. Choose from: {', '.join(allowed)}.")
    return str(value)


def whole_number(name: str, value: object, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}.")
    return int(value)


def number(name: str, value: object, *, positive: bool = False, below: float = math.inf) -> float:
    """A finite number in [0, below), or in (0, below) if `positive`."""
    if isinstance(value, bool) or not isinstance(value, (float, int, Real)):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not 0 <= float(value) < below or (positive and value == 0):
        lower = "above 0" if positive else "at least 0"
        upper = "finite" if below == math.inf else f"below {below:g}"
        raise ValueError(f"{name} must be {lower} and {upper}, not {value}.")
    return float(value)


def read_dtype(dtype: Any) -> np.dtype[Any]:
    if dtype is None or np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype is {dtype!r}. Choose from: float32, float64.")
    return np.dtype(dtype)


def read_names(names: Sequence[str] | None, count: int) -> Names:
    if names is None:
        return None
    if isinstance(names, str) or not all(isinstance(name, str) for name in names):
        raise TypeError("Column names must be a list of strings.")
    if len(set(names)) != count or len(names) != count:
        raise ValueError(f"Expected {count} distinct column names.")
    return tuple(map(str, names))
