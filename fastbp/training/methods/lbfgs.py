"""Limited-memory BFGS."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..._arguments import whole_number
from ..._core.directions import two_loop
from ..._core.vectors import combine, dot
from ..._memory import require
from ..objective import Objective, Point
from .base import Method, Stepper
from .line_search import first_length, search

#: Loose, since the unit step is nearly always good.
FLATNESS = 0.9


@dataclass(frozen=True)
class LBFGS(Method):
    """Limited-memory BFGS, with a strong Wolfe line search.

    Parameters
    ----------
    memory : int
        The number of past steps from which the curvature is estimated.
    """

    memory: int = 20

    name: ClassVar[str] = "lbfgs"

    def __post_init__(self) -> None:
        object.__setattr__(self, "memory", whole_number("memory", self.memory, 1))

    def stepper(self, seed: int) -> Stepper:
        return _Stepper(self.memory)


class _Stepper(Stepper):
    def __init__(self, memory: int) -> None:
        self.memory = memory
        #: A ring of past steps s, changes of gradient y, and their products s.y
        self.steps, self.changes = np.empty((2, memory, 0))
        self.curvatures = np.zeros(memory)
        self.stored = 0

    def prepare(self, objective: Objective) -> None:
        if self.steps.size == 0:
            n = len(objective.penalised)
            require(16 * self.memory * n, "L-BFGS's history", "Use a smaller LBFGS(memory=...).")
            self.steps, self.changes = np.zeros((2, self.memory, n))

    def step(self, objective: Objective, point: Point) -> Point | None:
        found = None
        if self.stored:
            direction = two_loop(
                point.gradient, self.steps, self.changes, self.curvatures, self.stored
            )
            found = search(objective, point, direction, 1.0, FLATNESS)
        if found is None:
            self.stored = 0
            found = search(objective, point, -point.gradient, first_length(point), FLATNESS)
        if found is None:
            return None
        step = np.subtract(found.point.weights, point.weights, dtype=np.float64)
        change = combine(1, found.point.gradient, -1, point.gradient)
        if (curvature := dot(step, change)) > 0:
            slot = self.stored % self.memory
            self.steps[slot], self.changes[slot], self.curvatures[slot] = step, change, curvature
            self.stored += 1
        return found.point
