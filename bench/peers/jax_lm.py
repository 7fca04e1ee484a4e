"""Hand-written Levenberg-Marquardt in jitted float32 JAX, with analytic Jacobian tiles.

As in the dsyrk peer, the zeros in the output layer's part of the Jacobian are never formed.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve

from bench import tasks
from bench.jobs import Job
from bench.peers.damping import minimise
from bench.peers.jax_base import ACTIVATIONS, jit, loss, mean_over_tiles
from bench.tasks import Fit, Task

# Small tiles stay in cache, large ones spread the passes over the matrix.
TILE_RESIDUALS = 512
# XLA has no syrk. More strips of the matrix skip more of one triangle, but multiply more slowly.
STRIPS = 4


def _tile_equations(task: Task, weights: Any, X: Any, y: Any) -> Any:
    """Return the loss, the gradient, and the matrix's hidden strips, mixed and output blocks."""
    *hidden, last = task.blocks(weights)
    rows, n_out = y.shape
    ones = jnp.ones((1, rows), X.dtype)
    inputs = [jnp.vstack([X.T, ones])]
    for block in hidden:
        inputs.append(jnp.vstack([ACTIVATIONS[task.activation](block.T @ inputs[-1]), ones]))
    residuals = last.T @ inputs[-1] - y.T

    parts = [jnp.empty((0, n_out, rows), X.dtype)]
    upstream = last[:-1, :, None]
    for layer in reversed(range(len(hidden))):
        delta = upstream * tasks.ACTIVATIONS[task.activation].slope(inputs[layer + 1][:-1, None])
        parts.insert(0, (inputs[layer][:, None, None] * delta).reshape(-1, n_out, rows))
        upstream = jnp.tensordot(hidden[layer][:-1], delta, 1)
    jacobian = jnp.concatenate(parts)
    flat = jacobian.reshape(len(jacobian), residuals.size)

    width = 16 * (len(flat) // (16 * STRIPS) + 1)
    sums = (
        0.5 * jnp.sum(residuals**2),
        jnp.concatenate([flat @ residuals.ravel(), (inputs[-1] @ residuals.T).ravel()]),
        [flat[top : top + width] @ flat[: top + width].T for top in range(0, len(flat), width)],
        jnp.einsum("por,ir->poi", jacobian, inputs[-1]),
        inputs[-1] @ inputs[-1].T,
    )
    return jax.tree.map(lambda part: part / rows, sums)


def _linearise(task: Task, X: Any, y: Any, weights: Any) -> Any:
    tile_rows = 16 * -(-TILE_RESIDUALS // (16 * y.shape[1]))
    tile = partial(_tile_equations, task, weights)
    value, gradient, strips, mixed, output = mean_over_tiles(tile, tile_rows, X, y)
    strips = [jnp.pad(strip, [(0, 0), (0, len(mixed) - strip.shape[1])]) for strip in strips]
    hidden = jnp.vstack(strips) if strips else jnp.empty((0, 0), X.dtype)
    output = jnp.kron(output, jnp.eye(y.shape[1], dtype=X.dtype))
    mixed = mixed.swapaxes(1, 2).reshape(len(hidden), len(output))
    return value, gradient, jnp.block([[hidden, mixed], [mixed.T, output]])


def _try_step(
    task: Task, X: Any, y: Any, weights: Any, gradient: Any, matrix: Any, damping: float
) -> Any:
    damped = matrix + damping * jnp.eye(len(weights), dtype=X.dtype)
    factor = jax.lax.linalg.cholesky(damped, symmetrize_input=False)
    step = cho_solve((factor, True), gradient)
    trial = weights - step
    trial_loss = loss(task.unflatten(trial), X, y, task.activation, transposed=True)
    return trial, trial_loss, 0.5 * step @ (damping * step + gradient)


def _on_device(task: Task) -> Any:
    single = task.astype("float32")
    return jax.device_put((single.X, single.y, single.weights))


def normal_equations(task: Task) -> Job:
    """Compute the loss, the gradient and the lower triangle of the Gauss-Newton matrix."""
    linearise = partial(jit(partial(_linearise, task)), *_on_device(task))
    return Job(lambda: jax.block_until_ready(linearise()))


def lm(task: Task, iterations: int) -> Job:
    """Train from the starting weights."""
    X, y, start = _on_device(task)
    linearise = partial(jit(partial(_linearise, task)), X, y)
    try_step = partial(jit(partial(_try_step, task)), X, y)

    def run() -> Fit:
        weights, done = minimise(start, linearise, try_step, iterations)
        return Fit(task.unflatten(np.asarray(weights)), done)

    return Job(run)
