"""Reads and writes PyTorch's Sequential."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from .._arguments import choice
from .._network import Network
from .._scaling import identity
from .._types import Array
from .torch_layers import Bypass, Shift, Sin

FUNCTIONS: dict[type[nn.Module], str] = {
    nn.Tanh: "tanh",
    nn.Sigmoid: "logistic",
    nn.ReLU: "relu",
    nn.Softplus: "softplus",
    nn.SiLU: "silu",
    Sin: "sin",
    nn.Softmax: "softmax",
}
LAYERS: dict[str, Callable[[], nn.Module]] = {name: layer for layer, name in FUNCTIONS.items()} | {
    # PyTorch's softplus is the identity beyond its threshold; from 40 on, so is it in float64.
    "softplus": partial(nn.Softplus, threshold=40),
    "softmax": partial(nn.Softmax, dim=-1),
}
#: Offsets up to this many standard deviations are folded into the biases, at a cost of one digit.
FOLDED_OFFSET = 16

#: A layer with its name in the Sequential.
Named = tuple[str, Any]


def _unsupported(name: str, layer: nn.Module, reason: str) -> ValueError:
    kind = f"{type(layer).__name__}({layer.extra_repr()})"
    where = f"Layer {name}, {kind}," if name else kind
    return ValueError(f"{where} is not supported: {reason}.")


def _layers(module: Any, name: str = "") -> Iterator[Named]:
    """The layers that do something in evaluation mode. A subclass might do anything else."""
    kind = type(module)
    if module._forward_hooks or module._forward_pre_hooks:
        raise _unsupported(name, module, "it has hooks, which may change its result. Remove them")
    if kind.forward is nn.Sequential.forward:
        # Unlike named_children, this repeats a layer that is used twice.
        for key, child in module._modules.items():
            yield from _layers(child, f"{name}.{key}" if name else key)
    elif not (kind in (nn.Identity, nn.Dropout) or (kind is nn.Flatten and module.start_dim != 0)):
        yield name, module


def _values(tensor: torch.Tensor) -> Array:
    if not tensor.is_floating_point():
        raise ValueError(f"The weights are {tensor.dtype}. Use real numbers.")
    dtype = torch.float64 if tensor.dtype == torch.float64 else torch.float32
    return tensor.detach().to("cpu", dtype).numpy()


def _pair(layer: nn.Linear) -> tuple[Array, Array]:
    matrix = _values(layer.weight).T
    return matrix, np.zeros_like(matrix[0]) if layer.bias is None else _values(layer.bias)


def _function(name: str, layer: Any, is_last: bool) -> str:
    if type(layer) not in FUNCTIONS:
        known = ", ".join(kind.__name__ for kind in FUNCTIONS)
        raise _unsupported(name, layer, f"a network is made of Linear and {known}")
    if type(layer) is nn.Softplus and (layer.beta != 1 or layer.threshold < 20):
        raise _unsupported(name, layer, "softplus needs beta=1 and a threshold of 20 or more")
    if type(layer) is nn.Softmax and not (is_last and layer.dim in (None, 1, -1)):
        raise _unsupported(name, layer, "a softmax must come last, and run along each row")
    return FUNCTIONS[type(layer)]


def _read_chain(layers: list[Named]) -> tuple[list[tuple[Array, Any]], list[str]]:
    """Pairs (W, b), and the function after each. The last function is that of an output."""
    functions = [
        None if type(layer) is nn.Linear else _function(name, layer, place == len(layers) - 1)
        for place, (name, layer) in enumerate(layers)
    ]
    if None not in functions:
        raise ValueError("The Sequential has no Linear layer, so its sizes are unknown.")
    first = _values(layers[functions.index(None)][1].weight)
    pairs: list[tuple[Array, Any]] = []
    after: list[str] = []

    def add_identity() -> None:
        width = len(pairs[-1][1]) if pairs else first.shape[1]
        pairs.append((np.eye(width, dtype=first.dtype), np.zeros(width, first.dtype)))
        after.append("linear")

    for (_, layer), function in zip(layers, functions, strict=True):
        if function is None:
            pairs.append(_pair(layer))
            after.append("linear")
            continue
        if after[-1:] != ["linear"]:
            add_identity()
        after[-1] = function
    if after[-1] not in ("linear", "logistic", "softmax"):
        add_identity()
    return pairs, after


def read_sequential(sequential: Any) -> Network:
    if not isinstance(sequential, nn.Sequential | nn.Linear):
        raise TypeError(
            f"from_torch takes a torch.nn.Sequential, not {type(sequential).__name__}. List the "
            "layers in one."
        )
    layers = list(_layers(sequential))
    shift = layers.pop(0)[1] if layers and type(layers[0][1]) is Shift else None
    direct = []
    if layers and type(layers[0][1]) is Bypass:
        (name, bypass), *rest = layers
        body = list(_layers(bypass.body, f"{name}.body"))
        is_plain = bypass.direct.bias is None and body and type(body[-1][1]) is nn.Linear
        if not is_plain or [type(end) for _, end in rest] not in ([], [nn.Sigmoid], [nn.Softmax]):
            raise _unsupported(name, bypass, "it must join the inputs to the raw outputs, unbiased")
        layers, direct = body + rest, [(_pair(bypass.direct)[0], None)]
    pairs, after = _read_chain(layers)
    net = Network.from_arrays([*pairs, *direct], activation=after[:-1], output=after[-1])
    if shift is not None:
        net.scaling = replace(identity(net.n_inputs, net.n_outputs), x_offset=_values(shift.offset))
    return net


def _linear(matrix: Array, bias: Array | None) -> nn.Linear:
    # On the meta device, making the layer draws nothing from the user's random stream.
    layer = nn.Linear(len(matrix), matrix.shape[1], bias=bias is not None, device="meta")
    layer.weight = nn.Parameter(torch.from_numpy(matrix.T.copy()))
    if bias is not None:
        layer.bias = nn.Parameter(torch.from_numpy(bias.copy()))
    return layer


def write_sequential(net: Network) -> nn.Sequential:
    before: list[nn.Module] = []
    scaling = net.scaling
    if scaling is not None and np.abs(scaling.x_offset * scaling.x_gain).max() > FOLDED_OFFSET:
        offset = scaling.x_offset.astype(net.dtype)
        net = net.copy()
        net.scaling = replace(scaling, x_offset=scaling.x_offset - offset)
        before.append(Shift(torch.from_numpy(offset)))
    linears = [_linear(*pair) for pair in net.to_arrays(dtype=net.dtype)]
    body: list[nn.Module] = []
    for linear, activation in zip(linears, [*net.activation, "linear"], strict=False):
        body.append(linear)
        if activation != "linear":
            body.append(LAYERS[choice("An activation for to_torch", activation, LAYERS)]())
    if net.bypass:
        body = [Bypass(nn.Sequential(*body), linears[-1])]
    after = [] if net.output == "linear" else [LAYERS[net.output]()]
    return nn.Sequential(*before, *body, *after)
