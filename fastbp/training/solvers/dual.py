"""The solve in the space of the residuals, for when they are fewer than the weights.

With H = JᵀJ and D diagonal, inverse(H + D) = D⁻¹ - D⁻¹ Jᵀ inverse(I + J D⁻¹ Jᵀ) J D⁻¹. D takes one
value on the penalised weights and another on the biases, so J D⁻¹ Jᵀ mixes two fixed kernels. Each
is a sum over layers of (a aᵀ) ∘ (δ δᵀ), and J is never stored.
"""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ..._core.cholesky import Cholesky
from ..._core.triangles import add_strip, mix
from ..._core.vectors import reused_matrix
from ..._layout import split_blocks
from ..._types import Array
from ..objective import Objective
from ..problem import Problem
from .base import Posterior, Price, Solver

#: Rows of a kernel built in one go: enough for the BLAS, few enough to skip the lower triangle.
STRIP = 64


class _Term(NamedTuple):
    """Inputs of one block that feed the same trainable units, and so make one outer product."""

    block: int
    inputs: slice | Array
    units: slice | Array
    #: Whether those units' biases are trainable too, and no others.
    biased: bool


def _terms(block: int, trainable: Array, has_bias: bool) -> list[_Term]:
    n_in = len(trainable) - has_bias
    if trainable.all():
        return [_Term(block, slice(n_in), slice(None), has_bias)]
    patterns, kinds = np.unique(trainable, axis=0, return_inverse=True)
    kinds = kinds.ravel()
    return [
        _Term(block, np.flatnonzero(kinds[:n_in] == kind), units, has_bias and kinds[-1] == kind)
        for kind, units in enumerate(patterns)
        if units.any()
    ]


def _dots(rows: Array, count: int) -> Array:
    """Of the first rows with all. For one column, `@` does without the BLAS."""
    return np.dot(rows[:count], rows.T) if rows.shape[1] == 1 else rows[:count] @ rows.T


class Dual(Solver):
    name = "dual"

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        problem = objective.problem
        self.shapes = problem.costs().shapes or []
        m = problem.n_rows * problem.n_outputs
        self.weight_kernel, self.bias_kernel, self.mixed = (reused_matrix(m) for _ in range(3))
        self.cholesky = Cholesky(m)
        trainable = objective.trainable
        self.trainable = np.ones_like(objective.penalised) if trainable is None else trainable
        masks = (split_blocks(mask, self.shapes) for mask in (self.trainable, problem.penalised))
        self.terms = [
            term
            for block, (free, penalised) in enumerate(zip(*masks, strict=True))
            for term in _terms(block, free, has_bias=not penalised[-1, 0])
        ]
        #: Each block's place among the deltas, which lie side by side.
        self.units = [
            slice(*ends) for ends in pairwise([0, *accumulate(n for _, n in self.shapes)])
        ]

    @staticmethod
    def price(problem: Problem, n_rows: int) -> Price | None:
        shapes = problem.costs().shapes
        if shapes is None:
            return None
        rows, m = float(problem.n_rows), float(problem.n_rows * problem.n_outputs)
        n_in, n_out = map(sum, zip(*shapes, strict=True))
        n = len(problem.penalised)
        work = 2 * rows * rows * n_in + m * m * (3 * n_out + 300 * len(shapes)) + m**3 / 2
        memory = 28 * m * m + 24 * (rows * n_in + m * n_out) + 64 * n
        return Price(work + 20 * rows * n + 2e7, memory)

    def linearise(self, rows: Problem, weights: Array) -> None:
        factors = rows.factors(weights.astype(np.float64), self.objective.prior.output_weights)
        self.inputs = [a for a, _ in factors]
        self.deltas = np.concatenate([d for _, d in factors], axis=2)
        self.deltas *= rows.n_rows**-0.5
        self._build_kernels()
        squares = np.einsum("rch,rch->rh", self.deltas, self.deltas)
        self.largest_diagonal = float(self._by_weights([a * a for a in self.inputs], squares).max())

    def _build_kernels(self) -> None:
        """Their upper triangles, a strip at a time so that it stays in cache for every term."""
        n_rows, channels, _ = self.deltas.shape
        deltas, strip = self.deltas.reshape(n_rows * channels, -1), max(1, STRIP // channels)
        for first in range(0, n_rows, strip):
            top = slice(first * channels, (first + strip) * channels)
            self.weight_kernel[top, top.start :] = self.bias_kernel[top, top.start :] = 0
            for block, inputs, units, biased in self.terms:
                add_strip(
                    _dots(self.inputs[block][first:, inputs], strip),
                    _dots(deltas[top.start :, self.units[block]][:, units], strip * channels),
                    self.weight_kernel,
                    self.bias_kernel if biased else None,
                )

    def _by_weights(self, inputs: list[Array], deltas: Array) -> Array:
        """For each trainable weight, the sum over rows of its input times its unit's delta."""
        parts = [a.T @ deltas[:, units] for a, units in zip(inputs, self.units, strict=True)]
        return np.concatenate(parts, axis=None) * self.trainable

    def _forward(self, direction: Array) -> Array:
        """J @ direction"""
        pairs = zip(self.inputs, split_blocks(direction, self.shapes), strict=True)
        moves = np.concatenate([a @ block for a, block in pairs], axis=1)
        return (self.deltas @ moves[:, :, None]).ravel()

    def _backward(self, residuals: Array) -> Array:
        """Jᵀ @ residuals"""
        by_row = residuals.reshape(self.deltas.shape[:2])
        return self._by_weights(self.inputs, np.einsum("rch,rc->rh", self.deltas, by_row))

    def _factorise(self, ridge: float, bias_ridge: float) -> bool:
        """Of ridge * (I + J D⁻¹ Jᵀ)."""
        mix(self.weight_kernel, self.bias_kernel, ridge / bias_ridge, self.mixed)
        shift = np.full(len(self.mixed), ridge)
        return self.cholesky.factor(self.mixed, shift, self.objective.problem.threads)

    def solve(self, gradient: Array, damping: float) -> Array | None:
        self.damping = damping
        positive = self._factorise(self.objective.decay + damping, damping)
        return self.solve_again(gradient) if positive else None

    def solve_again(self, gradient: Array) -> Array:
        damping = self.damping
        ridge, diagonal = self.objective.decay + damping, self.objective.ridge + damping

        def inverse(vector: Array) -> Array:
            dual = ridge * self.cholesky.solve(self._forward(vector / diagonal))
            return (vector - self._backward(dual)) / diagonal

        step = inverse(-gradient)
        if damping < 1e-5 * self.largest_diagonal:  # the subtraction cancels: refine once
            step += inverse(-gradient - self._backward(self._forward(step)) - diagonal * step)
        return step

    def posterior(self, ridge: float, bias_ridge: float) -> Posterior | None:
        if not self._factorise(ridge, bias_ridge):
            return None
        m, threads = len(self.mixed), self.objective.problem.threads
        effective = m - ridge * float(self.cholesky.inverse_diagonal(threads).sum())
        # A bias's column of J is its unit's deltas.
        blocks = split_blocks(self.objective.free_biases, self.shapes)
        biases = np.concatenate([block[-1] for block in blocks])
        whitened = self.cholesky.whiten(self.deltas.reshape(m, -1).T[biases], threads)
        by_biases = float((whitened * whitened).sum()) * ridge / bias_ridge
        log_occam = (self.cholesky.log_determinant() - m * np.log(ridge)) / 2
        return Posterior(effective, effective - by_biases, log_occam)
