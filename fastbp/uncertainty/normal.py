"""The normal distribution, accurate in the tails."""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from .._types import Array


def half_width(level: float) -> float:
    """How many deviations either side of the mean hold this probability."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def probability_between(low: Array, high: Array) -> Array:
    """P(low < Z < high) for a standard normal Z, and arrays of one shape.

    A tail is a difference of erfc and the middle one of erf, so neither subtracts numbers near 1.
    """
    mirrored = high < -low
    near = np.where(mirrored, -high, low) / math.sqrt(2)
    far = np.where(mirrored, -low, high) / math.sqrt(2)
    tail = near > 0.5
    result = np.empty(near.shape)
    result[tail] = _each(math.erfc, near[tail]) - _each(math.erfc, far[tail])
    result[~tail] = _each(math.erf, far[~tail]) - _each(math.erf, near[~tail])
    return result / 2


def _each(function: Callable[[float], float], vector: Array) -> Array:
    """NumPy has no erf, and `np.vectorize` goes through arrays of objects."""
    return np.fromiter(map(function, vector.data), np.float64, len(vector))
