"""Nonlinear conjugate gradients."""

import math
from dataclasses import dataclass
from typing import ClassVar

from ..._core.vectors import combine, dot
from ..._types import Array
from ..objective import Objective, Point
from .base import Method, Stepper
from .line_search import first_length, search

#: Directions stay conjugate only if each search ends near the line's minimum.
FLATNESS = 0.1


@dataclass(frozen=True)
class CG(Method):
    """Polak-Ribière+ conjugate gradients, with a strong Wolfe line search."""

    name: ClassVar[str] = "cg"

    def stepper(self, seed: int) -> Stepper:
        return _Stepper()


def conjugate(direction: Array, old: Array, new: Array) -> Array:
    """The next direction, after the gradient went from `old` to `new`."""
    share = (dot(new, new) - dot(new, old)) / (dot(old, old) or math.inf)
    return combine(max(0.0, share), direction, -1, new)


class _Stepper(Stepper):
    def __init__(self) -> None:
        self.direction: Array | None = None
        self.last_change = 0.0

    def step(self, objective: Objective, point: Point) -> Point | None:
        direction, found = self.direction, None
        if direction is not None and (slope := dot(point.gradient, direction)) < 0:
            # The first trial expects the same first-order decrease as the last step.
            found = search(objective, point, direction, self.last_change / slope, FLATNESS)
        if direction is None or found is None:
            direction = -point.gradient
            found = search(objective, point, direction, first_length(point), FLATNESS)
        if found is None:
            return None
        self.last_change = found.length * dot(point.gradient, direction)
        self.direction = conjugate(direction, point.gradient, found.point.gradient)
        return found.point
