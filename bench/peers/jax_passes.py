"""Jitted JAX prediction and gradients, each in its fastest layout and tile size."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import jax

from bench.jobs import Job, fastest
from bench.peers.jax_base import forward, jit, loss, mean_over_tiles
from bench.tasks import Task

# Tiles that keep the activations in cache. All rows at once are tried too.
TILE_ROWS = (512, 2048)


def _tuned(function: Callable[..., Any], task: Task, *data: Any) -> Job:
    """Jit ``function(tile_rows, transposed, layers, *data)``, with its arguments on the device."""
    arguments = jax.device_put((task.layers, *data))

    def variant(tile_rows: int, transposed: bool) -> Job:
        compiled = jit(partial(function, tile_rows, transposed))
        return Job(lambda: jax.block_until_ready(compiled(*arguments)))

    tiles = [*(rows for rows in TILE_ROWS if rows < len(task.X)), len(task.X)]
    return fastest((variant(*choice) for choice in product(tiles, (False, True))), tries=4)


def predict(task: Task) -> Job:
    """Predict every row."""

    def outputs(tile_rows: int, transposed: bool, layers: Any, X: Any) -> Any:
        apply = partial(forward, layers, activation=task.activation, transposed=transposed)
        if tile_rows == len(X):
            return apply(X)
        cut = len(X) - len(X) % tile_rows

        def write(index: Any, out: Any) -> Any:
            tile = jax.lax.dynamic_slice_in_dim(X, index * tile_rows, tile_rows)
            return jax.lax.dynamic_update_slice_in_dim(out, apply(tile), index * tile_rows, 0)

        empty = jax.numpy.empty(task.y.shape, X.dtype)
        return jax.lax.fori_loop(0, cut // tile_rows, write, empty).at[cut:].set(apply(X[cut:]))

    return _tuned(outputs, task, task.X)


def gradient(task: Task) -> Job:
    """Compute the loss, and its gradient as pairs (W, b)."""

    def derivatives(tile_rows: int, transposed: bool, layers: Any, X: Any, y: Any) -> Any:
        mean = partial(loss, activation=task.activation, transposed=transposed)
        return mean_over_tiles(partial(jax.value_and_grad(mean), layers), tile_rows, X, y)

    return _tuned(derivatives, task, task.X, task.y)


def jacobian(task: Task) -> Job:
    """Differentiate every row's outputs by its inputs, in whichever mode takes fewer passes."""
    mode = jax.jacfwd if task.sizes[0] < task.sizes[-1] else jax.jacrev

    def jacobians(tile_rows: int, transposed: bool, layers: Any, X: Any) -> Any:
        one = mode(lambda x: forward(layers, x[None], task.activation, transposed)[0])
        return jax.lax.map(one, X, batch_size=tile_rows)

    return _tuned(jacobians, task, task.X)
