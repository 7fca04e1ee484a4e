"""What the contenders of a case share: scaled data and a network's starting weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[np.floating[Any]]
Layers = list[tuple[Array, Array]]

ROWS = 8192
NOISE = 0.1


class Activation(NamedTuple):
    """A function, and its slope in terms of its value."""

    value: Callable[[Array], Array]
    slope: Callable[[Any], Any]


# The slopes use operators alone, so they serve JAX arrays too.
ACTIVATIONS = {
    "tanh": Activation(np.tanh, lambda a: 1 - a * a),
    "logistic": Activation(lambda z: 0.5 + 0.5 * np.tanh(0.5 * z), lambda a: a * (1 - a)),
    "relu": Activation(lambda z: np.maximum(z, 0), lambda a: a > 0),
}


class Fit(NamedTuple):
    """What every training job returns. An iteration is an accepted step or an epoch."""

    layers: Layers
    iterations: int


@dataclass(frozen=True)
class Task:
    """A regression problem for a network with a linear output, and where training starts."""

    X: Array
    y: Array
    layers: Layers
    activation: str = "tanh"

    @property
    def sizes(self) -> list[int]:
        """The width of each layer, inputs first."""
        return [self.X.shape[1], *(len(b) for _, b in self.layers)]

    @property
    def weights(self) -> Array:
        """The starting weights, in the order of ``Network.weights``."""
        return flatten(self.layers)

    def blocks(self, weights: Any) -> list[Any]:
        """View flat NumPy or JAX `weights` as one matrix per layer: W, with b as a last row."""
        blocks, start = [], 0
        for n_in, n_out in pairwise(self.sizes):
            end = start + (n_in + 1) * n_out
            blocks.append(weights[start:end].reshape(n_in + 1, n_out))
            start = end
        return blocks

    def unflatten(self, weights: Any) -> Layers:
        """View flat `weights` as pairs (W, b)."""
        return [(block[:-1], block[-1]) for block in self.blocks(weights)]

    def astype(self, dtype: DTypeLike) -> "Task":
        """Convert the data and the weights."""
        layers = self.unflatten(self.weights.astype(dtype))
        return replace(self, X=self.X.astype(dtype), y=self.y.astype(dtype), layers=layers)

    def head(self, rows: int) -> "Task":
        """Keep the first rows."""
        return replace(self, X=self.X[:rows], y=self.y[:rows])

    def loss(self, layers: Layers) -> float:
        """Compute half the squared error, summed over outputs and averaged over rows."""
        residuals = forward(layers, self.X, self.activation) - self.y
        return 0.5 * float(np.sum(residuals**2, dtype=np.float64)) / len(self.X)


def flatten(layers: Layers) -> Array:
    """Join pairs (W, b) into one vector."""
    return np.concatenate([np.ravel(part) for layer in layers for part in layer])


def forward(layers: Layers, X: Array, activation: str) -> Array:
    """Predict in plain NumPy."""
    for W, b in layers[:-1]:
        X = ACTIVATIONS[activation].value(X @ W + b)
    W, b = layers[-1]
    return X @ W + b


def _random_layers(sizes: list[int], rng: np.random.Generator) -> Layers:
    return [
        (rng.normal(0, n_in**-0.5, (n_in, n_out)), rng.normal(0, 0.3, n_out))
        for n_in, n_out in pairwise(sizes)
    ]


def _standardise(columns: Array) -> Array:
    spread = columns.std(axis=0)
    return np.asarray((columns - columns.mean(axis=0)) / np.where(spread > 0, spread, 1))


def from_data(
    X: Array, y: Array, hidden: list[int], activation: str = "tanh", seed: int = 0
) -> Task:
    """Scale a table, and draw starting weights for it."""
    layers = _random_layers([X.shape[1], *hidden, y.shape[1]], np.random.default_rng(seed))
    return Task(_standardise(X), _standardise(y), layers, activation)


def synthetic(
    shape: str,
    rows: int = ROWS,
    activation: str = "tanh",
    dtype: DTypeLike = "float64",
    seed: int = 0,
) -> Task:
    """Make a task for a network such as "8-50-1", from a smooth function with noise."""
    n_in, *hidden, n_out = map(int, shape.split("-"))
    rng = np.random.default_rng([seed, 1])
    X = rng.normal(size=(rows, n_in))
    y = _standardise(forward(_random_layers([n_in, 32, n_out], rng), 2 * X, "tanh"))
    y = y + rng.normal(0, NOISE, y.shape)
    return from_data(X, y, hidden, activation, seed).astype(dtype)
