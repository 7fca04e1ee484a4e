"""Resilient backpropagation."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..._arguments import number
from ..._core.directions import rprop_step
from ..._core.vectors import aligned_zeros
from ..._types import Array
from ..objective import Objective, Point, epsilon
from .base import Method, Stepper

#: Only steps below this are compared with the resolution of the weights, which takes a pass.
SMALL_STEP = 1e-5


@dataclass(frozen=True)
class Rprop(Method):
    """iRprop+ (Igel and Hüsken): each weight has its own step, led by the gradient's sign alone.

    Parameters
    ----------
    first_step, largest_step : float
        Where each weight's step starts, and its cap.
    """

    first_step: float = 0.01
    largest_step: float = 1.0

    name: ClassVar[str] = "rprop"
    descends: ClassVar[bool] = False
    patience: ClassVar[int] = 100
    window: ClassVar[int] = 100

    def __post_init__(self) -> None:
        number("first_step", self.first_step, positive=True)
        number("largest_step", self.largest_step, positive=True)

    def stepper(self, seed: int) -> Stepper:
        return _Stepper(self)


class _Stepper(Stepper):
    def __init__(self, settings: Rprop) -> None:
        self.settings = settings
        #: Each weight's step size, and the sign of its last gradient, or 0 after a turn.
        self.state: Array = np.empty((2, 0))
        self.value = math.inf

    def prepare(self, objective: Objective) -> None:
        if self.state.size == 0:
            self.state = aligned_zeros(2 * len(objective.penalised), np.dtype(float)).reshape(2, -1)
            self.state[0] = self.settings.first_step

    def step(self, objective: Objective, point: Point) -> Point | None:
        rose, self.value = point.value > self.value, point.value
        step, longest = rprop_step(point.gradient, self.state, self.settings.largest_step, rose)
        if longest < SMALL_STEP:
            resolution = epsilon(point) * max(np.abs(point.weights).max(), 1)
            if longest <= resolution:
                return None
        return objective.moved(point, step) or point
