"""Checks of single arguments. Each returns the value in its plain Python type."""

import math
from collections.abc import Collection
from numbers import Integral, Real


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
