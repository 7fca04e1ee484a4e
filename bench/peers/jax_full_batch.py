"""Full-batch methods on JAX's jitted gradient: SciPy's CG and L-BFGS-B, and Optax's Rprop."""

from functools import partial
from typing import Any

import jax
import numpy as np
import optax
from scipy.optimize import minimize

from bench.jobs import Job, fastest
from bench.peers.jax_base import jit, loss, mean_over_tiles
from bench.tasks import Fit, Task

TILE_ROWS = 2048


def _derivatives(task: Task, transposed: bool, weights: Any, X: Any, y: Any) -> Any:
    def mean(weights: Any, X: Any, y: Any) -> Any:
        return loss(task.unflatten(weights), X, y, task.activation, transposed)

    return mean_over_tiles(partial(jax.value_and_grad(mean), weights), TILE_ROWS, X, y)


def scipy(task: Task, iterations: int, method: str) -> Job:
    """Train by ``scipy.optimize.minimize``, with the faster layout of the gradient."""
    X, y = jax.device_put((task.X, task.y))
    options = {"maxiter": iterations, "gtol": 0} | ({"ftol": 0} if method == "L-BFGS-B" else {})

    def variant(transposed: bool) -> Job:
        compiled = jit(partial(_derivatives, task, transposed))

        def objective(weights: Any) -> tuple[float, Any]:
            value, gradient = compiled(weights.astype(X.dtype), X, y)
            return float(value), np.asarray(gradient, np.float64)

        def run() -> Fit:
            start = task.weights.astype(np.float64)
            found = minimize(objective, start, jac=True, method=method, options=options)
            return Fit(task.unflatten(found.x), max(found.nit, 1))

        return Job(run)

    return fastest(map(variant, (False, True)), tries=2)


def rprop(task: Task, iterations: int) -> Job:
    """Train by Rprop, with the whole run jitted."""
    optimiser, arguments = optax.rprop(0.01), jax.device_put((task.weights, task.X, task.y))

    def variant(transposed: bool) -> Job:
        @jit
        def train(weights: Any, X: Any, y: Any) -> Any:
            def step(_: Any, carry: Any) -> Any:
                gradient = _derivatives(task, transposed, carry[0], X, y)[1]
                update, state = optimiser.update(gradient, carry[1])
                return carry[0] + update, state

            return jax.lax.fori_loop(0, iterations, step, (weights, optimiser.init(weights)))[0]

        return Job(lambda: Fit(task.unflatten(np.asarray(train(*arguments))), iterations))

    return fastest(map(variant, (False, True)), tries=2)
