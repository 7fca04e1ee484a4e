"""The solve in the space of the residuals, for when they are fewer than the weights.

With H = JᵀJ and D diagonal, inverse(H + D) = D⁻¹ - D⁻¹ Jᵀ inverse(I + J D⁻¹ Jᵀ) J D⁻¹. D takes one
value on the penalised weights and another on the biases, so J D⁻¹ Jᵀ mixes two fixed kernels. Each
is a sum over layers of (a aᵀ) ∘ (δ δᵀ), and J is never stored.
"""

import numpy as np

from ..._core.cholesky import Cholesky
from ..._layout import split_blocks
from ..._types import Array
from ..objective import Objective
from ..problem import Problem
from .base import Posterior, Price, Solver

#: Cells of a kernel built in one go: few enough for the cache, enough for the BLAS.
STRIP_CELLS = 2**17


class Dual(Solver):
    name = "dual"

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        problem = objective.problem
        self.shapes = problem.costs().shapes or []
        m = problem.n_rows * problem.n_outputs
        self.weight_kernel, self.bias_kernel, self.mixed = np.zeros((3, m, m))
        self.cholesky = Cholesky(m)
        trainable = objective.trainable
        self.trainable = np.ones_like(objective.penalised) if trainable is None else trainable
        self.masks = [
            (kernel, split_blocks(mask, self.shapes))
            for kernel, mask in (
                (self.weight_kernel, objective.penalised),
                (self.bias_kernel, objective.free_biases),
            )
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
        self.factors = [(a, d / np.sqrt(rows.n_rows)) for a, d in factors]
        for kernel, masks in self.masks:
            kernel.fill(0)
            for (inputs, deltas), mask in zip(self.factors, masks, strict=True):
                _add_block(kernel, inputs, deltas, mask)
        diagonal = [(a * a).T @ np.einsum("rch,rch->rh", d, d) for a, d in self.factors]
        self.largest_diagonal = float((np.concatenate(diagonal, axis=None) * self.trainable).max())

    def _forward(self, direction: Array) -> Array:
        """J @ direction"""
        pairs = zip(self.factors, split_blocks(direction, self.shapes), strict=True)
        parts = [np.einsum("rch,rh->rc", d, a @ block) for (a, d), block in pairs]
        return np.sum(parts, axis=0).ravel()

    def _backward(self, residuals: Array) -> Array:
        """Jᵀ @ residuals"""
        by_row = residuals.reshape(self.factors[0][1].shape[:2])
        parts = [a.T @ np.einsum("rch,rc->rh", d, by_row) for a, d in self.factors]
        return np.concatenate(parts, axis=None) * self.trainable

    def _factorise(self, ridge: float, bias_ridge: float) -> bool:
        """Of ridge * (I + J D⁻¹ Jᵀ)."""
        np.multiply(self.bias_kernel, ridge / bias_ridge, out=self.mixed)
        self.mixed += self.weight_kernel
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
        # The biases are few, so their columns of J can be formed.
        columns = [
            (a[:, i, None, None] * d[:, :, mask[i]]).reshape(m, -1).T
            for (a, d), mask in zip(self.factors, self.masks[1][1], strict=True)
            for i in np.flatnonzero(mask.any(axis=1))
        ]
        whitened = self.cholesky.whiten(np.concatenate([np.empty((0, m)), *columns]), threads)
        by_biases = float((whitened * whitened).sum()) * ridge / bias_ridge
        log_occam = (self.cholesky.log_determinant() - m * np.log(ridge)) / 2
        return Posterior(effective, effective - by_biases, log_occam)


def _add_block(kernel: Array, inputs: Array, deltas: Array, mask: Array) -> None:
    """Add the upper triangle of J Jᵀ for the weights of one block that `mask` picks.

    Inputs that feed the same picked units make one outer product. Without frozen weights that is
    one product for the block.
    """
    rows, channels, _ = deltas.shape
    strip = max(32, STRIP_CELLS // (rows * channels * channels))
    used = np.flatnonzero(mask.any(axis=1))
    groups = [used] if len(used) else []
    if not mask[used].all():
        kinds = np.unique(mask[used], axis=0, return_inverse=True)[1].ravel()
        groups = [used[kinds == kind] for kind in range(kinds.max() + 1)]
    for group in groups:
        a, d = inputs[:, group], deltas[:, :, mask[group[0]]].reshape(rows * channels, -1)
        for first in range(0, rows, strip):
            top = slice(first * channels, (first + strip) * channels)
            part = d[top] @ d[top.start :].T
            by_row = part.reshape(-1, channels, rows - first, channels)
            by_row *= (a[first : first + strip] @ a[first:].T)[:, None, :, None]
            kernel[top, top.start :] += part
