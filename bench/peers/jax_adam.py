"""Adam and SGD by JAX and Optax, with a whole epoch jitted as one ``lax.scan``."""

from typing import Any

import jax
import numpy as np
import optax

from bench.jobs import Job, fastest
from bench.peers.jax_base import jit, loss
from bench.tasks import Fit, Task


def _variant(task: Task, epochs: int, batch_size: int, optimiser: Any, unroll: int) -> Job:
    X, y, start = jax.device_put((task.X, task.y, task.layers))
    initial = start, optimiser.init(start)
    cut = len(X) - len(X) % batch_size

    @jit
    def epoch(carry: Any, X: Any, y: Any, order: Any) -> Any:
        def step(carry: Any, rows: Any) -> Any:
            layers, state = carry
            batch = (part.at[rows].get(mode="promise_in_bounds") for part in (X, y))
            gradient = jax.grad(loss)(layers, *batch, task.activation)
            updates, state = optimiser.update(gradient, state)
            return (optax.apply_updates(layers, updates), state), None

        carry, _ = jax.lax.scan(step, carry, order[:cut].reshape(-1, batch_size), unroll=unroll)
        return step(carry, order[cut:])[0] if cut < len(X) else carry

    def run() -> Fit:
        carry, rng = initial, np.random.default_rng(0)
        for _ in range(epochs):
            # NumPy shuffles many times faster than jax.random.permutation, which sorts.
            carry = epoch(carry, X, y, rng.permutation(len(X)).astype(np.uint32))
        return Fit(jax.device_get(carry[0]), epochs)

    return Job(run)


def _tuned(task: Task, epochs: int, batch_size: int, optimiser: Any) -> Job:
    """Train from the starting weights, in the fastest of a few layouts and unrollings."""
    flat = optax.flatten(optimiser)
    choices = (optimiser, 1), (flat, 1), (flat, 4)
    return fastest(_variant(task, epochs, batch_size, *choice) for choice in choices)


def adam(task: Task, epochs: int, batch_size: int, learning_rate: float) -> Job:
    """Train by Adam."""
    return _tuned(task, epochs, batch_size, optax.adam(learning_rate))


def sgd(task: Task, epochs: int, batch_size: int, learning_rate: float) -> Job:
    """Train by SGD with a momentum of 0.9."""
    return _tuned(task, epochs, batch_size, optax.sgd(learning_rate, 0.9))
