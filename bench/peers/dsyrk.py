"""Hand-written Levenberg-Marquardt in float64: analytic Jacobian tiles and BLAS's dsyrk.

Rows lie along the last axis, so that NumPy's inner loops are long. Each output has its own tiles,
which leave out the zero columns of the other outputs' weights.
"""

import numpy as np
from scipy.linalg.blas import dsyrk
from scipy.linalg.lapack import dposv

from bench.jobs import Job
from bench.peers.damping import minimise
from bench.tasks import ACTIVATIONS, Array, Fit, Task

# Small tiles stay in cache; large ones spread NumPy's overhead and the passes over the matrix.
TILE_ROWS = 512


class Problem:
    """A task's loss and derivatives, over buffers that are allocated once."""

    def __init__(self, task: Task) -> None:
        self.task = task.astype("float64")
        self.activation = ACTIVATIONS[task.activation]
        self.rows = len(task.X)
        self.targets = self.task.y.T.copy()
        self.tiles = [slice(start, start + TILE_ROWS) for start in range(0, self.rows, TILE_ROWS)]
        # Each layer's input, with a last row of ones for the bias.
        self.inputs = [np.ones((width + 1, self.rows)) for width in task.sizes[:-1]]
        self.inputs[0][:-1] = task.X.T
        self.residuals = np.empty_like(self.targets)
        self.evaluated: Array | None = None
        self.n_hidden = len(task.weights) - len(self.inputs[-1]) * len(self.targets)
        self.n_columns = self.n_hidden + len(self.inputs[-1])
        self.buffer = np.empty(self.n_columns * TILE_ROWS)

    def loss(self, weights: Array) -> float:
        """Run the forward pass, unless the buffers hold it already."""
        if weights is not self.evaluated:
            *hidden, last = self.task.blocks(weights)
            for tile in self.tiles:
                for block, below, above in zip(hidden, self.inputs, self.inputs[1:], strict=False):
                    above[:-1, tile] = self.activation.value(block.T @ below[:, tile])
            np.subtract(last.T @ self.inputs[-1], self.targets, out=self.residuals)
            self.evaluated = weights
        return 0.5 * float(np.vdot(self.residuals, self.residuals)) / self.rows

    def jacobian_tile(self, blocks: list[Array], output: int, tile: slice) -> Array:
        """Differentiate one output by the hidden layers' weights, then by its own."""
        inputs = [layer[:, tile] for layer in self.inputs]
        rows = inputs[0].shape[1]
        jacobian = self.buffer[: self.n_columns * rows].reshape(-1, rows)
        end = self.n_hidden
        jacobian[end:] = inputs[-1]
        upstream = blocks[-1][:-1, output, None]
        for layer in reversed(range(len(blocks) - 1)):
            delta = upstream * self.activation.slope(inputs[layer + 1][:-1])
            start = end - blocks[layer].size
            products = jacobian[start:end].reshape(*blocks[layer].shape, rows)
            np.einsum("ir,hr->ihr", inputs[layer], delta, out=products)
            end = start
            if layer:
                upstream = blocks[layer][:-1] @ delta
        return jacobian

    def linearise(self, weights: Array) -> tuple[float, Array, Array]:
        """Return the loss, the gradient and the lower triangle of the Gauss-Newton matrix."""
        loss, blocks, split = self.loss(weights), self.task.blocks(weights), self.n_hidden
        gradient = np.zeros(len(weights))
        matrix = np.zeros((len(weights), len(weights)), order="F")
        gram = np.zeros((self.n_columns, self.n_columns), order="F")
        for output, residuals in enumerate(self.residuals):
            pull = np.zeros(self.n_columns)
            for tile in self.tiles:
                jacobian = self.jacobian_tile(blocks, output, tile)
                dsyrk(1 / self.rows, jacobian.T, 1.0, gram, trans=1, lower=1, overwrite_c=1)
                pull += jacobian @ residuals[tile]
            own = slice(split + output, None, len(self.residuals))
            gradient[:split] += pull[:split]
            gradient[own] = pull[split:]
            matrix[own, :split], matrix[own, own] = gram[split:, :split], gram[split:, split:]
            gram[split:] = 0
        matrix[:split, :split] = gram[:split, :split]
        return loss, gradient / self.rows, matrix

    def try_step(
        self, weights: Array, gradient: Array, matrix: Array, damping: float
    ) -> tuple[Array, float, float]:
        """Solve the damped system by Cholesky, and evaluate the step."""
        damped = matrix.copy(order="F")
        damped[np.diag_indices_from(damped)] += damping
        _, step, failed = dposv(damped, gradient, lower=1, overwrite_a=1)
        if failed:
            return weights, np.nan, np.nan
        trial = weights - step
        return trial, self.loss(trial), 0.5 * float(step @ (damping * step + gradient))


def normal_equations(task: Task) -> Job:
    """Compute the loss, the gradient and the lower triangle of the Gauss-Newton matrix."""
    problem = Problem(task)
    return Job(lambda: problem.linearise(problem.task.weights))


def lm(task: Task, iterations: int) -> Job:
    """Train from the starting weights."""
    problem = Problem(task)

    def run() -> Fit:
        start = problem.task.weights
        weights, done = minimise(start, problem.linearise, problem.try_step, iterations)
        return Fit(task.unflatten(weights), done)

    return Job(run)
