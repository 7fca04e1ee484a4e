"""Preconditioned conjugate gradients on Gauss-Newton products: memory is linear in the weights."""

import numpy as np

from ..._types import Array
from ..problem import Problem
from .base import Price, Solver
from .kronecker import WIDEST, Kronecker

#: Rows behind the preconditioner, and a bound on the cells of their factors.
PRECONDITIONER_ROWS = 2048
PRECONDITIONER_CELLS = 2**22
#: The preconditioner is rough, so it is trusted only down to this share of the largest curvature.
PRECONDITIONER_FLOOR = 1e-7


class MatrixFree(Solver):
    name = "matrix_free"
    #: The forcing tolerance: stop when k times the last iteration's share of the model's decrease
    #: is below this (Nash and Sofer's test).
    forcing = 0.1
    most_iterations = 100

    @staticmethod
    def price(problem: Problem, n_rows: int) -> Price | None:
        costs = problem.costs()
        if costs.product_work is None or costs.shapes is None:
            return None
        widths = [min(width, WIDEST) for shape in costs.shapes for width in shape]
        # An inexact step gains less than an exact one, so it is charged several times its work.
        work = 60 * n_rows * costs.product_work + 100 * sum(width**3 for width in widths)
        memory = 160 * len(problem.penalised) + 24 * PRECONDITIONER_CELLS
        return Price(work, memory + 32 * sum(width**2 for width in widths))

    def linearise(self, rows: Problem, weights: Array) -> None:
        self.rows, self.weights = rows, weights
        n_in, n_out = np.sum(rows.costs().shapes or [], axis=0)
        size = min(PRECONDITIONER_ROWS, PRECONDITIONER_CELLS // (n_in + rows.n_outputs * n_out))
        some = rows.sample(max(1, size), (0,))
        self.preconditioner = Kronecker(some.factors(weights, self.objective.prior.output_weights))
        self.largest_diagonal = self.preconditioner.largest_diagonal

    def _restricted(self, vector: Array) -> Array:
        trainable = self.objective.trainable
        return vector if trainable is None else vector * trainable

    def solve(self, gradient: Array, damping: float) -> Array | None:
        diagonal = self.objective.ridge + damping
        shift = max(self.objective.decay + damping, PRECONDITIONER_FLOOR * self.largest_diagonal)
        output_weights = self.objective.prior.output_weights
        # A unit gradient keeps float32 products clear of underflow near a minimum.
        size = float(np.linalg.norm(gradient)) or 1.0
        step, residual = np.zeros_like(gradient), gradient / -size
        direction = self._restricted(self.preconditioner.solve(residual, shift))
        fit, decrease = float(residual @ direction), 0.0
        for k in range(1, self.most_iterations + 1):
            product = self.rows.gauss_newton_product(self.weights, output_weights, direction)
            product = self._restricted(product) + diagonal * direction
            curvature = float(direction @ product)
            if not (curvature > 0 and fit > 0):
                return step * size if k > 1 else None
            length = fit / curvature
            step += length * direction
            decrease += length * fit
            if k * length * fit < self.forcing * decrease:
                break
            residual -= length * product
            preconditioned = self._restricted(self.preconditioner.solve(residual, shift))
            fit, previous_fit = float(residual @ preconditioned), fit
            direction = preconditioned + fit / previous_fit * direction
        return step * size
