"""Møller's scaled conjugate gradients."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..._core.vectors import dot, norm
from ..._types import Array
from ..objective import Objective, Point, epsilon, gain_ratio
from .base import Method, Stepper
from .cg import conjugate

FIRST_DAMPING, SMALLEST_DAMPING, LARGEST_DAMPING = 1e-6, 1e-15, 1e30


@dataclass(frozen=True)
class SCG(Method):
    """Scaled conjugate gradients (Møller 1993): a damped Newton step along each direction.

    It takes two gradients a step and needs no line search.
    """

    name: ClassVar[str] = "scg"

    def stepper(self, seed: int) -> Stepper:
        return _Stepper()


def _curvature(objective: Objective, point: Point, unit: Array, slope: float) -> float:
    """The second derivative along a unit vector, from a difference of slopes."""
    reach = epsilon(point) ** 0.5 * (1 + norm(point.weights.astype(np.float64, copy=False)))
    near = objective.moved(point, unit, reach)
    curvature = 0.0 if near is None else (dot(near.gradient, unit) - slope) / reach
    return curvature if math.isfinite(curvature) else 0.0


class _Stepper(Stepper):
    def __init__(self) -> None:
        self.direction: Array | None = None
        self.damping = FIRST_DAMPING

    def step(self, objective: Objective, point: Point) -> Point | None:
        trial = None if self.direction is None else self._along(objective, point, self.direction)
        return trial or self._along(objective, point, -point.gradient)

    def _along(self, objective: Objective, point: Point, direction: Array) -> Point | None:
        unit = direction * (1 / (norm(direction) or math.inf))
        if not (descent := -dot(point.gradient, unit)) > 0:
            return None
        curvature = _curvature(objective, point, unit, -descent)
        damping = max(self.damping, -2 * curvature)
        while damping < LARGEST_DAMPING:
            length = descent / (curvature + damping)
            trial = objective.moved(point, unit, length)
            if trial is None:
                break
            ratio = gain_ratio(point, trial, 0.5 * length * descent)
            if ratio >= 0.75:
                damping = max(damping / 4, SMALLEST_DAMPING)
            elif ratio < 0.25:
                damping += (curvature + damping) * min(1 - ratio, 100)
            if ratio > 0:
                self.damping = damping
                self.direction = conjugate(direction, point.gradient, trial.gradient)
                return trial
        return None

    def record(self) -> dict[str, float]:
        return {"damping": self.damping}
