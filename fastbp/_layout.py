"""A network's shape, and where each layer lies in the flat vector of weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ._arguments import choice, whole_number
from ._names import ACTIVATIONS, OUTPUTS
from ._types import Array


@dataclass(frozen=True)
class Layout:
    sizes: tuple[int, ...]
    activations: tuple[str, ...]
    output: str
    bypass: bool

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Each block of weights: a layer's W with b as its last row, then the bypass."""
        shapes = [(n_in + 1, n_out) for n_in, n_out in pairwise(self.sizes)]
        return [*shapes, (self.sizes[0], self.sizes[-1])] if self.bypass else shapes

    @cached_property
    def n_weights(self) -> int:
        return sum(rows * columns for rows, columns in self.shapes)

    def split(self, vector: Array) -> list[tuple[Array, Array | None]]:
        """Views (W, b) of each layer in a vector laid out as the weights, then (B, None)."""
        blocks = split_blocks(vector, self.shapes)
        n_layers = len(self.sizes) - 1
        return [
            (block[:-1], block[-1]) if place < n_layers else (block, None)
            for place, block in enumerate(blocks)
        ]

    def input_matrices(self, vector: Array) -> list[Array]:
        """Views of the matrices that the inputs feed."""
        layers = self.split(vector)
        return [layers[0][0], layers[-1][0]] if self.bypass else [layers[0][0]]

    def penalised(self) -> Array:
        """A mask of the weights that are not biases."""
        mask, end = np.ones(self.n_weights, bool), 0
        for n_in, n_out in pairwise(self.sizes):
            end += (n_in + 1) * n_out
            mask[end - n_out : end] = False
        return mask


def split_blocks(vector: Array, shapes: Sequence[tuple[int, int]]) -> list[Array]:
    """Consecutive views of a vector as matrices."""
    blocks, first = [], 0
    for rows, columns in shapes:
        blocks.append(vector[first : first + rows * columns].reshape(rows, columns))
        first += rows * columns
    return blocks


def read_layout(
    sizes: Sequence[int], activation: str | Sequence[str], output: str, bypass: bool
) -> Layout:
    if isinstance(sizes, str) or not hasattr(sizes, "__len__") or len(sizes) < 2:
        raise ValueError(
            f"sizes is {sizes!r}. List the inputs, any hidden layers and the outputs: [8, 20, 1]."
        )
    checked = tuple(whole_number("Each of sizes", size, 1) for size in sizes)
    n_hidden = len(checked) - 2
    if isinstance(activation, str) or not hasattr(activation, "__len__"):
        activation = [choice("activation", activation, ACTIVATIONS)] * n_hidden
    if len(activation) != n_hidden:
        raise ValueError(f"activation has {len(activation)} names for {n_hidden} hidden layers.")
    if choice("output", output, OUTPUTS) == "softmax" and checked[-1] == 1:
        raise ValueError("A softmax of one output is always 1. Use output='logistic'.")
    if not isinstance(bypass, bool | np.bool_):
        raise TypeError(f"bypass must be True or False, not {bypass!r}.")
    names = tuple(choice("activation", name, ACTIVATIONS) for name in activation)
    return Layout(checked, names, str(output), bool(bypass))
