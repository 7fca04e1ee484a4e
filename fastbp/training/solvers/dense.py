"""Cholesky on the Gauss-Newton matrix: memory and time grow with the weights squared."""

import numpy as np

from ..._core.cholesky import Cholesky
from ..._types import Array
from ..objective import Objective
from ..problem import Problem
from .base import Posterior, Price, Solver


class Dense(Solver):
    name = "dense"

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        n = len(objective.penalised)
        self.matrix = np.zeros((n, n))
        self.cholesky = Cholesky(n)

    @staticmethod
    def price(problem: Problem, n_rows: int) -> Price:
        n, costs = float(len(problem.penalised)), problem.costs()
        work = n_rows * costs.gram_work + n**3 / 2 + 100 * n * n
        return Price(work, 12 * n * n + costs.gram_bytes)

    def linearise(self, rows: Problem, weights: Array) -> None:
        rows.gram(weights, self.objective.prior.output_weights, self.matrix)
        if self.objective.trainable is not None:
            # With no curvature and no gradient, a frozen weight's step is exactly zero.
            frozen = ~self.objective.trainable
            self.matrix[frozen] = self.matrix[:, frozen] = 0
        self.largest_diagonal = float(self.matrix.diagonal().max())

    def factorise(self, shift: Array) -> bool:
        return self.cholesky.factor(self.matrix, shift, self.objective.problem.threads)

    def solve(self, gradient: Array, damping: float) -> Array | None:
        positive = self.factorise(self.objective.ridge + damping)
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
