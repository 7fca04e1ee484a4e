"""Resilient backpropagation."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..._arguments import number
from ..._types import Array
from ..objective import Objective, Point
from .base import Method, Stepper

GROW, SHRINK = 1.2, 0.5
SMALLEST_STEP = 1e-15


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
        self.largest_step = settings.largest_step
        self.sizes: Array = np.array(settings.first_step)
        self.signs: Array = np.zeros(())
        self.value = math.inf

    def step(self, objective: Objective, point: Point) -> Point | None:
        signs = np.sign(point.gradient)
        agreement = signs * self.signs
        turned = agreement < 0
        sizes = self.sizes * (1 + (GROW - 1) * (agreement > 0) + (SHRINK - 1) * turned)
        sizes = np.clip(sizes, SMALLEST_STEP, self.largest_step)
        signs *= ~turned
        step = -signs * sizes
        if point.value > self.value:  # take back the steps that overshot
            step += turned * self.signs * self.sizes
        resolution = np.finfo(point.weights.dtype).eps * np.abs(point.weights).max()
        if sizes.max(initial=0, where=point.gradient != 0) <= max(resolution, SMALLEST_STEP):
            return None
        trial = objective.moved(point, step)
        self.sizes, self.signs, self.value = sizes, signs, point.value
        return trial or point
