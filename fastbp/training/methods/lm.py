"""Levenberg-Marquardt."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..._arguments import choice
from ..._core.vectors import combine, dot, norm
from ..._types import Array
from ..objective import Objective, Point, gain_ratio
from ..problem import Problem
from ..solvers.base import Solver
from ..solvers.choice import SOLVERS, choose_solver
from .base import Method, Stepper
from .damping import FIRST, LARGEST, SMALLEST, Damping

#: A float32 matrix serves while the damping is above this share of its largest diagonal entry.
#: Its rounding starts to spoil steps at about a quarter of this.
FLOAT32_LIMIT = 2e-6
#: Above this curvature, a damping that suits the largest inputs can hide every other step in
#: rounding. So a stall is believed only once the smallest damping has been tried.
UNSCALED = 1e8
#: A step that gains less than this is bent, by at most this share of its length.
GOOD_GAIN, MOST_BEND = 0.75, 0.4
#: The first sample for the curvature: rows for each weight, and the fewest worth the trouble.
ROWS_PER_WEIGHT = 20
FEWEST_ROWS = 8192
#: The sample doubles when a step gains less than this times weights / rows of the objective.
SLOW_PROGRESS = 0.01
#: Otherwise it grows by this, since a sample that misses rare rows can crawl on for ever.
STEADY_GROWTH = 1.03


@dataclass(frozen=True)
class LM(Method):
    """Levenberg-Marquardt: the quickest way to a low error, up to some thousands of weights.

    Parameters
    ----------
    solver : {"auto", "dense", "dual", "matrix_free"}
        ``dense`` factorises a matrix of the weights, and ``dual`` one of the residuals.
        ``matrix_free`` takes inexact steps in memory linear in the weights. ``auto`` picks the
        cheapest that fits in memory.
    curvature_rows : {"auto", "all"}
        With ``auto``, long data gives the curvature from a sample of rows that grows as progress
        slows. The loss and the gradient always come from all rows.
    """

    solver: str = "auto"
    curvature_rows: str = "auto"

    name: ClassVar[str] = "lm"
    patience: ClassVar[int] = 20
    window: ClassVar[int] = 10
    uses_blas: ClassVar[bool] = True

    def __post_init__(self) -> None:
        choice("solver", self.solver, ("auto", *SOLVERS))
        choice("curvature_rows", self.curvature_rows, ("auto", "all"))

    def stepper(self, seed: int) -> "LMStepper":
        return LMStepper(self, seed)


def _first_sample(problem: Problem) -> int:
    """Rows for the curvature. Fewer than cost as much as the gradient would save nothing."""
    costs = problem.costs()
    as_gradient = problem.n_rows * (costs.product_work or 0) / costs.gram_work
    return int(max(ROWS_PER_WEIGHT * len(problem.penalised), FEWEST_ROWS, as_gradient))


class LMStepper(Stepper):
    solver: Solver
    needs_inverse = False

    def __init__(self, settings: LM, seed: int) -> None:
        self.settings, self.seed = settings, seed
        self.solver_name = settings.solver
        self.damping: Damping | None = None
        self.largest_diagonal = 0.0
        self.curvature_rows = 0
        self.steps = 0

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "solver"}

    def prepare(self, objective: Objective) -> None:
        problem = objective.problem
        rows = self.curvature_rows or _first_sample(problem)
        if self.settings.curvature_rows == "all" or 1.5 * rows > problem.n_rows:
            rows = problem.n_rows
        self.solver_name = choose_solver(self.solver_name, problem, rows, exact=self.needs_inverse)
        self.curvature_rows = problem.n_rows if self.solver_name == "dual" else rows
        self.solver = SOLVERS[self.solver_name](objective)

    def step(self, objective: Objective, point: Point) -> Point | None:
        problem = objective.problem
        single = self._float32_serves(objective)
        self._linearise(objective, point, self.curvature_rows, single)
        trial = self._descend(objective, point)
        unscaled = self.largest_diagonal > UNSCALED
        if trial is None and (single or unscaled or self.curvature_rows < problem.n_rows):
            self.curvature_rows = problem.n_rows
            if unscaled:
                self.damping = Damping(0.0)
            self._linearise(objective, point, problem.n_rows, single=False)
            trial = self._descend(objective, point)
        if trial is None:
            return None
        slow = SLOW_PROGRESS * len(point.weights) / self.curvature_rows
        growth = 2 if point.value - trial.value < slow * point.value else STEADY_GROWTH
        self.curvature_rows = min(int(growth * self.curvature_rows), problem.n_rows)
        self.steps += 1
        return trial

    def _float32_serves(self, objective: Objective) -> bool:
        if self.damping is None:
            return True
        return self.damping.value + objective.decay > FLOAT32_LIMIT * self.largest_diagonal

    def _linearise(self, objective: Objective, point: Point, n_rows: int, single: bool) -> None:
        rows = objective.problem.sample(n_rows, (self.seed, self.steps))
        single = single and self.solver_name != "dual"
        self.solver.linearise(rows, point.weights.astype(np.float32 if single else np.float64))
        self.largest_diagonal = self.solver.largest_diagonal
        if single and not 1e-20 < self.largest_diagonal < 1e20:  # too near float32's range
            self._linearise(objective, point, n_rows, single=False)

    def _descend(self, objective: Objective, point: Point) -> Point | None:
        """Raise the damping until a step is accepted."""
        scale = self.largest_diagonal or 1.0
        damping = Damping(
            max(self.damping.value if self.damping else FIRST * scale, SMALLEST * scale)
        )
        while damping.value < LARGEST * max(scale, 1.0):
            step = self.solver.solve(point.gradient, damping.value)
            if step is not None:
                trial = objective.moved(point, step)
                if trial is None:
                    break
                restraint = damping.value * dot(step, step)
                predicted = 0.5 * (restraint - dot(step, point.gradient))
                if (ratio := gain_ratio(point, trial, predicted)) < GOOD_GAIN:
                    trial = self._bend(objective, trial, step, damping.value)
                    ratio = gain_ratio(point, trial, predicted)
                if ratio > 0:
                    self.damping = damping.accepted(ratio)
                    held_back = restraint > predicted / 2
                    self.gaining_pace = held_back and self.damping.value < damping.value / 2
                    return trial
            damping = damping.rejected()
        return None

    def _bend(self, objective: Objective, trial: Point, step: Array, damping: float) -> Point:
        """Geodesic acceleration: follow a curved valley with a second solve on the same factor.

        The damped model's gradient is zero at the trial, so what is there instead is second order.
        """
        correction = self.solver.solve_again(combine(1, trial.gradient, damping, step))
        if correction is None or not norm(correction) < MOST_BEND * norm(step):
            return trial
        bent = objective.moved(trial, correction)
        return bent if bent is not None and bent.value < trial.value else trial

    def record(self) -> dict[str, float]:
        damping = self.damping.value if self.damping else math.nan
        return {"damping": damping, "curvature_rows": self.curvature_rows}

    def summary(self, objective: Objective, point: Point) -> dict[str, object]:
        del self.solver
        return {"solver": self.solver_name}
