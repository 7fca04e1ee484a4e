"""JAX on the benchmark's cores, and the network that the JAX peers share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from bench.machine import THREADS, pinned

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)
# XLA has no thread setting: it sizes its pool by the affinity that it starts under.
with pinned(THREADS):
    jax.devices()

ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "tanh": jnp.tanh,
    "logistic": jax.nn.sigmoid,
    "relu": jax.nn.relu,
    "softplus": jax.nn.softplus,
    "silu": jax.nn.silu,
    "sin": jnp.sin,
    "linear": lambda z: z,
}

# XLA stops at 256-bit vectors unless it is told otherwise.
jit = partial(jax.jit, compiler_options={"xla_cpu_prefer_vector_width": 512})


def forward(layers: Any, X: Any, activation: str, transposed: bool = False) -> Any:
    """Predict (n, n_out) from (n, n_in). `transposed` puts rows on the last axis in between."""
    values = X.T if transposed else X
    for index, (W, b) in enumerate(layers):
        if index:
            values = ACTIVATIONS[activation](values)
        values = W.T @ values + b[:, None] if transposed else values @ W + b
    return values.T if transposed else values


def loss(layers: Any, X: Any, y: Any, activation: str, transposed: bool = False) -> Any:
    """Compute half the squared error, summed over outputs and averaged over rows."""
    return 0.5 * jnp.sum((forward(layers, X, activation, transposed) - y) ** 2) / len(X)


def mean_over_tiles(function: Callable[..., Any], tile_rows: int, X: Any, y: Any) -> Any:
    """Average ``function(X_tile, y_tile)``, itself a mean over rows, over all the rows."""
    if tile_rows >= len(X):
        return function(X, y)

    def add(total: Any, tile: Any) -> tuple[Any, None]:
        share = len(tile[0]) / len(X)
        return jax.tree.map(lambda old, new: old + share * new, total, function(*tile)), None

    cut = len(X) - len(X) % tile_rows
    tiles = [part[:cut].reshape(-1, tile_rows, part.shape[1]) for part in (X, y)]
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, X, y))
    total, _ = jax.lax.scan(add, zeros, tiles)
    return add(total, [X[cut:], y[cut:]])[0] if cut < len(X) else total
