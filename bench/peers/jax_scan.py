"""A NARX network's free run as a jitted JAX scan, and LM on its forward-mode Jacobian.

The scan is at its fastest when XLA compiles the whole loop into one function. That takes a flag
for the whole process, which would change the other JAX peers too, so set it for this file's cases:

    XLA_FLAGS=--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve

from bench.jobs import Job, fastest
from bench.peers.damping import minimise
from bench.peers.jax_base import jit
from bench.sequence_tasks import SequenceTask
from bench.tasks import Fit

UNROLLS = (1, 4)


def _run(task: SequenceTask, unroll: int, weights: Any, drive: Any) -> Any:
    """The inputs' part of the first layer needs no feedback, so it is done before the scan."""
    (W, b), (V, c) = task.network.unflatten(weights)
    n_driven = drive.shape[1]

    def step(past: Any, driven: Any) -> tuple[Any, Any]:
        y = jnp.tanh(driven + past @ W[n_driven:]) @ V + c
        return jnp.concatenate([y, past[:-1]]), y[0]

    start = jnp.asarray(task.y[: task.order][::-1])
    return jax.lax.scan(step, start, drive @ W[:n_driven] + b, unroll=unroll)[1]


def simulate(task: SequenceTask) -> Job:
    """Run the network on its own outputs."""
    arguments = jax.device_put((task.network.weights, task.drive))
    runs = [jit(partial(_run, task, unroll)) for unroll in UNROLLS]
    return fastest(Job(lambda run=run: run(*arguments).block_until_ready()) for run in runs)


def _lm(task: SequenceTask, iterations: int, unroll: int) -> Job:
    run = partial(_run, task, unroll)
    start, drive, y = jax.device_put((task.network.weights, task.drive, task.y[task.order :]))

    @jit
    def linearise(weights: Any) -> Any:
        tangents = jax.jacfwd(lambda w, drive: (run(w, drive),) * 2, has_aux=True)
        jacobian, outputs = tangents(weights, drive)
        residuals = outputs - y
        sums = residuals @ residuals / 2, residuals @ jacobian, jacobian.T @ jacobian
        return [part / len(y) for part in sums]

    @jit
    def try_step(weights: Any, gradient: Any, matrix: Any, damping: float) -> Any:
        factor = jnp.linalg.cholesky(matrix + damping * jnp.eye(len(weights)))
        step = cho_solve((factor, True), gradient)
        loss = jnp.mean((run(weights - step, drive) - y) ** 2) / 2
        return weights - step, loss, 0.5 * step @ (damping * step + gradient)

    def train() -> Fit:
        weights, done = minimise(start, linearise, try_step, iterations)
        return Fit(task.network.unflatten(np.asarray(weights)), done)

    return Job(train)


def lm(task: SequenceTask, iterations: int) -> Job:
    """Train in free run from the starting weights."""
    return fastest((_lm(task, iterations, unroll) for unroll in UNROLLS), tries=2)
