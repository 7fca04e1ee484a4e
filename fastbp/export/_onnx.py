"""A network or an ensemble as an ONNX graph."""

import json
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from .._arguments import choice, read_dtype
from .._config import VERSION
from .._ensemble import Ensemble
from .._network import Network
from .._types import Array
from ._parts import Member, labels_of, networks_of, read_member

#: The oldest set in which Softmax works along one axis. Old sets run in the most places.
OPSET = 13
OPERATORS = {
    "tanh": "Tanh",
    "logistic": "Sigmoid",
    "relu": "Relu",
    "softplus": "Softplus",
    "sin": "Sin",
    "softmax": "Softmax",
}


class _Graph:
    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *operands: str | Array) -> str:
        """Add a node on named values and constants. Returns the name of its result."""
        names = [
            operand if isinstance(operand, str) else self._keep(operand) for operand in operands
        ]
        result = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [result], name=result))
        return result

    def _keep(self, values: Array) -> str:
        self.constants.append(numpy_helper.from_array(values, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def activate(self, function: str, x: str) -> str:
        add, one = self.add, np.ones((), self.dtype)
        if function == "linear":
            return x
        # ONNX Runtime has no float64 kernel for Softplus, nor for what it fuses x * Sigmoid(x) to.
        if function == "softplus" and self.dtype == np.float64:
            excess = add("Log", add("Add", add("Exp", add("Neg", add("Abs", x))), one))
            return add("Add", add("Relu", x), excess)
        if function == "silu" and self.dtype == np.float64:
            return add("Div", x, add("Add", add("Exp", add("Neg", x)), one))
        if function == "silu":
            return add("Mul", x, add("Sigmoid", x))
        return add(OPERATORS[choice("An activation for to_onnx", function, OPERATORS)], x)

    def add_member(self, member: Member) -> str:
        scaled = "X"
        if member.x_offset.any() or (member.x_gain != 1).any():
            scaled = self.add("Mul", self.add("Sub", scaled, member.x_offset), member.x_gain)
        value = scaled
        for layer in member.layers:
            value = self.add("Gemm", value, layer.matrix, layer.bias)
            value = self.activate(layer.activation, value)
        if member.bypass is not None:
            value = self.add("Gemm", scaled, member.bypass, value)
        if member.y_offset.any() or (member.y_scale != 1).any():
            value = self.add("Add", self.add("Mul", value, member.y_scale), member.y_offset)
        return self.activate(member.output, value)


def graph_of(model: Any, dtype: Any) -> ModelProto:
    if not isinstance(model, Network | Ensemble):
        raise TypeError(
            f"to_onnx takes a Network or an Ensemble, not {type(model).__name__}. For a model with "
            "feedback, use to_c; for a scikit-learn estimator of fastbp's, pass its model_."
        )
    networks = networks_of(model)
    graph = _Graph(read_dtype(networks[0].dtype if dtype is None else dtype))
    outputs = [graph.add_member(read_member(net, graph.dtype)) for net in networks]
    result = outputs[0]
    shape: list[str | int] = ["rows", model.n_outputs]
    if len(outputs) > 1:
        result = graph.add("Div", graph.add("Sum", *outputs), np.array(len(outputs), graph.dtype))
    if isinstance(model, Ensemble) and model._flat:
        graph.add("Squeeze", result, np.array([1], np.int64))
        shape.pop()
    graph.nodes[-1].output[0] = "y"
    element = helper.np_dtype_to_tensor_dtype(graph.dtype)
    proto = helper.make_model_gen_version(
        helper.make_graph(
            graph.nodes,
            model._kind,
            [helper.make_tensor_value_info("X", element, ["rows", model.n_inputs])],
            [helper.make_tensor_value_info("y", element, shape)],
            graph.constants,
        ),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="fastbp",
        producer_version=VERSION,
    )
    labels = {key: json.dumps(values, default=str) for key, values in labels_of(model).items()}
    helper.set_model_props(proto, labels)
    return proto
