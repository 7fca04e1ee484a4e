"""What every exporter reads of a model: its networks in the target's dtype, and its labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._ensemble import Ensemble
from .._network import Network
from .._scaling import identity
from .._types import Array


@dataclass(frozen=True)
class Layer:
    matrix: Array
    bias: Array
    #: For the last layer, "linear".
    activation: str


@dataclass(frozen=True)
class Member:
    """output(layers(s) + s @ bypass) * y_scale + y_offset, at s = (x - x_offset) * x_gain."""

    x_offset: Array
    x_gain: Array
    layers: list[Layer]
    bypass: Array | None
    output: str
    y_scale: Array
    y_offset: Array


def _rounded(values: Array, dtype: np.dtype[Any]) -> Array:
    with np.errstate(over="ignore"):
        result = values.astype(dtype)
    if not np.isfinite(values).all():
        raise ValueError("The model's weights hold NaN or infinity, so it cannot be exported.")
    if not np.isfinite(result).all():
        raise ValueError(f"The model's weights or scaling overflow {dtype}. Use dtype='float64'.")
    return result


def read_member(net: Network, dtype: np.dtype[Any]) -> Member:
    """The offsets stay apart from the weights, since folding a large one in would lose digits."""
    scaling = net.scaling or identity(net.n_inputs, net.n_outputs)
    offset = _rounded(scaling.x_offset, dtype)
    blocks: list[tuple[Array, Any]] = net._layout.split(net.weights.astype(np.float64))
    bypass = blocks.pop()[0] if net.bypass else None
    # What rounding the offsets does to the scaled inputs is undone in the biases.
    error = (offset - scaling.x_offset) * scaling.x_gain
    if error.any():
        blocks[0][1][:] += error @ blocks[0][0]
        blocks[-1][1][:] += 0 if bypass is None else error @ bypass
    return Member(
        offset,
        _rounded(scaling.x_gain, dtype),
        [
            Layer(_rounded(matrix, dtype), _rounded(bias, dtype), activation)
            for (matrix, bias), activation in zip(blocks, [*net.activation, "linear"], strict=True)
        ],
        None if bypass is None else _rounded(bypass, dtype),
        net.output,
        _rounded(scaling.y_scale, dtype),
        _rounded(scaling.y_offset, dtype),
    )


def networks_of(model: Network | Ensemble) -> tuple[Network, ...]:
    return model.members if isinstance(model, Ensemble) else (model,)


def labels_of(model: Any) -> dict[str, list[Any]]:
    """Those of the input names, output names and classes that the model has."""
    found = {key: getattr(model, key, None) for key in ("input_names", "output_names", "classes")}
    return {
        key: values.tolist() if isinstance(values, np.ndarray) else list(values)
        for key, values in found.items()
        if values is not None
    }
