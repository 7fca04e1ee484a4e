"""A line search for the strong Wolfe conditions: bracket a step, then narrow by interpolation."""

import math
from typing import NamedTuple

from ..._core.vectors import dot, norm
from ..._types import Array
from ..objective import Objective, Point, rounding

SUFFICIENT_DECREASE = 1e-4
MOST_TRIALS = 30
#: The most that one trial lengthens the step, before it is bracketed.
GROWTH = 10.0
#: At a rectifier's kink the slope never gets flat, so a bracket this share of the step is enough.
NARROWEST = 0.1


class Trial(NamedTuple):
    length: float
    slope: float
    point: Point


def _minimiser(a: Trial, b: Trial, noise: float) -> float:
    """Of the cubic through two trials or, if their values differ by rounding, of the parabola."""
    width, rise = b.length - a.length, b.point.value - a.point.value
    if abs(rise) < 1000 * noise:
        return a.length - a.slope * width / (b.slope - a.slope) if a.slope != b.slope else math.nan
    mean = a.slope + b.slope - 3 * rise / width
    square = mean * mean - a.slope * b.slope
    if not square >= 0:
        return math.nan
    root = math.copysign(math.sqrt(square), width)
    divisor = b.slope - a.slope + 2 * root
    return b.length - width * (b.slope + root - mean) / divisor if divisor else math.nan


def search(
    objective: Objective, start: Point, direction: Array, length: float, flatness: float
) -> Trial | None:
    """A point where the slope is within `flatness` of the first, or else the lowest one found.

    None if nothing along the direction is lower.
    """
    origin = low = Trial(0.0, dot(start.gradient, direction), start)
    if not origin.slope < 0:
        return None
    high, noise = None, rounding(start)
    for _ in range(MOST_TRIALS):
        point = objective.moved(start, direction, length)
        if point is None or length == low.length or (high and length == high.length):
            break
        trial, previous = Trial(length, dot(point.gradient, direction), point), low
        ceiling = min(start.value + SUFFICIENT_DECREASE * length * origin.slope, low.point.value)
        if not (point.value <= ceiling + noise and math.isfinite(trial.slope)):
            high = trial
        elif abs(trial.slope) <= -flatness * origin.slope:
            return trial
        else:
            if trial.slope * (length - low.length) >= 0:
                high = low
            low = trial
        if high is None:
            guess = _minimiser(previous, low, noise)
            length = (
                min(max(guess, 1.1 * length), GROWTH * length) if guess > length else 4 * length
            )
        elif abs(high.length - low.length) < NARROWEST * low.length:
            break
        else:
            share = (_minimiser(low, high, noise) - low.length) / (high.length - low.length)
            share = min(max(share, 0.05), 0.95) if math.isfinite(share) else 0.3
            length = low.length + share * (high.length - low.length)
    return low if low.point.value < start.value else None


def first_length(point: Point) -> float:
    """For a first step down the gradient: at most a unit distance."""
    return 1 / max(1.0, norm(point.gradient))
