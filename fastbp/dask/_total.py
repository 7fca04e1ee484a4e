"""Sums that do not depend on the order of their terms."""

from collections.abc import Iterable

import numpy as np

from .._types import Array


class Total:
    """A sum of vectors with its rounding error (Knuth's two-sum), which makes about 106 bits.

    Rounded to float64, it is the same however the terms were grouped, so it does not matter which
    worker held which chunk.
    """

    def __init__(self, term: Array) -> None:
        self.high = term
        self.low: Array | None = None

    def __add__(self, other: "Total") -> "Total":
        with np.errstate(all="ignore"):  # a trial step may overflow, and is then rejected
            result = Total(self.high + other.high)
            taken = result.high - self.high
            result.low = (self.high - (result.high - taken)) + (other.high - taken)
            for low in (self.low, other.low):
                if low is not None:
                    result.low += low
        return result

    def __sizeof__(self) -> int:
        return 2 * self.high.nbytes

    @property
    def value(self) -> Array:
        return self.high if self.low is None else self.high + self.low


def add_up(totals: Iterable[Total | None]) -> Total | None:
    """None stands for a sum of no terms."""
    result = None
    for total in totals:
        if total is not None:
            result = total if result is None else result + total
    return result
