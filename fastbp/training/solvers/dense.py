"""Cholesky on the Gauss-Newton matrix: memory and time grow with the weights squared."""

import numpy as np

from ..._core.cholesky import Cholesky
from ..._core.vectors import largest_diagonal, reused_matrix
from ..._types import Array
from ..objective import Objective
from ..problem import Problem
from .base import Posterior, Price, Solver

#: With fewer weights than these, putting the outputs' own first, or float32, saves nothing.
FEWEST_GROUPED, FEWEST_IN_FLOAT32 = 96, 200
#: The factor is in float32 while the damping is above this share of the largest diagonal entry.
FLOAT32_LIMIT = 1e-5


def _groups(problem: Problem) -> Array | None:
    own = problem.costs().own_weights
    return own if own is not None and own.size >= FEWEST_GROUPED else None


class Dense(Solver):
    name = "dense"

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        n = len(objective.penalised)
        self.matrix = reused_matrix(n)
        self.cholesky = Cholesky(n, _groups(objective.problem))
        self.single = False

    @staticmethod
    def price(problem: Problem, n_rows: int) -> Price:
        n, costs = float(len(problem.penalised)), problem.costs()
        rest = n if (groups := _groups(problem)) is None else n - groups.size
        work = n_rows * costs.gram_work + rest * rest * (3 * n - 2 * rest) / 2 + 100 * n * n
        return Price(work, 12 * n * n + costs.gram_bytes)

    def linearise(self, rows: Problem, weights: Array) -> None:
        rows.gram(weights, self.objective.prior.output_weights, self.matrix)
        self.single = weights.itemsize == 4 and len(weights) >= FEWEST_IN_FLOAT32
        if self.objective.trainable is not None:
            # With no curvature and no gradient, a frozen weight's step is exactly zero.
            frozen = ~self.objective.trainable
            self.matrix[frozen] = self.matrix[:, frozen] = 0
        self.largest_diagonal = largest_diagonal(self.matrix)

    def factorise(self, shift: Array, single: bool = False) -> bool:
        return self.cholesky.factor(self.matrix, shift, self.objective.problem.threads, single)

    def solve(self, gradient: Array, damping: float) -> Array | None:
        shift = self.objective.ridge + damping
        single = self.single and FLOAT32_LIMIT < damping / self.largest_diagonal < 1 / FLOAT32_LIMIT
        positive = (single and self.factorise(shift, single)) or self.factorise(shift)
        return self.solve_again(gradient) if positive else None

    def solve_again(self, gradient: Array) -> Array:
        return self.cholesky.solve(-gradient)

    def posterior(self, ridge: float, bias_ridge: float) -> Posterior | None:
        penalised = self.objective.penalised
        prior = np.where(penalised, ridge, bias_ridge)
        if not self.factorise(prior):
            return None
        determined = 1 - prior * self.cholesky.inverse_diagonal(self.objective.problem.threads)
        log_occam = (self.cholesky.log_determinant() - np.log(prior).sum()) / 2
        return Posterior(float(determined.sum()), float(determined[penalised].sum()), log_occam)
