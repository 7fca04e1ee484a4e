"""Between a flat vector of weights and the matrices that users hold."""

from collections.abc import Sequence

import numpy as np

from ._inputs import as_numbers
from ._layout import Layout
from ._scaling import Scaling
from ._types import Array, Table


def join_layers(layers: Sequence[tuple[Table, Table]]) -> tuple[list[int], bool, Array]:
    """The sizes that pairs (W, b) describe, whether the last is a bypass, and their weights."""
    layers = list(layers)
    if not layers or any(not isinstance(pair, tuple | list) or len(pair) != 2 for pair in layers):
        raise ValueError("layers must be a list of pairs (W, b).")
    bypass = len(layers) > 1 and layers[-1][1] is None
    sizes: list[int] = []
    parts = []
    for place, (W, b) in enumerate(layers):
        matrix = as_numbers(W, f"W of layer {place}")[0]
        if matrix.ndim != 2:
            raise ValueError(f"W of layer {place} has shape {matrix.shape}; give (n_in, n_out).")
        sizes = sizes or [len(matrix)]
        is_bypass = bypass and place == len(layers) - 1
        wanted = (sizes[0], sizes[-1]) if is_bypass else (sizes[-1], matrix.shape[1])
        if matrix.shape != wanted:
            raise ValueError(
                f"W of layer {place} has shape {matrix.shape}, but the other layers need {wanted}. "
                "Its rows are the layer's inputs."
            )
        parts.append(matrix.ravel())
        if not is_bypass:
            bias = as_numbers(b, f"b of layer {place}")[0]
            if bias.shape != wanted[1:]:
                raise ValueError(f"b of layer {place} has shape {bias.shape}, not {wanted[1:]}.")
            parts.append(bias)
            sizes.append(wanted[1])
    single = all(part.dtype == np.float32 for part in parts)
    weights = np.concatenate(parts, dtype=np.float32 if single else np.float64)
    if not np.isfinite(weights).all():
        raise ValueError("The layers hold NaN or infinity.")
    return sizes, bypass, weights


def fold_scaling(layout: Layout, weights: Array, scaling: Scaling) -> None:
    """Change the weights in place to those of the same function in the user's units."""
    layers = layout.split(weights)
    last = len(layout.sizes) - 2
    first_bias, last_bias = layers[0][1], layers[last][1]
    assert first_bias is not None and last_bias is not None
    for matrix, bias in zip(layout.input_matrices(weights), (first_bias, last_bias), strict=False):
        matrix *= scaling.x_gain[:, None]
        bias -= scaling.x_offset @ matrix
    for matrix, _ in layers[last:]:
        matrix *= scaling.y_scale
    last_bias *= scaling.y_scale
    last_bias += scaling.y_offset
