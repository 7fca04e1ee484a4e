"""Prediction by ONNX Runtime, into buffers that are bound once."""

from functools import partial

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from bench.jobs import Job, fastest
from bench.machine import THREADS
from bench.tasks import Array, Task

OPERATORS = {
    "tanh": "Tanh",
    "logistic": "Sigmoid",
    "relu": "Relu",
    "softplus": "Softplus",
    "silu": "Sigmoid",
    "sin": "Sin",
    "linear": "Identity",
}
# Tiles that keep the activations in cache. All rows at once are tried too.
TILE_ROWS = (256, 1024, 4096)


def _session(task: Task) -> onnxruntime.InferenceSession:
    nodes, value = [], "X"
    constants: list[TensorProto] = []
    for index, (W, b) in enumerate(task.layers):
        if index:
            nodes.append(helper.make_node(OPERATORS[task.activation], [value], [f"a{index}"]))
            if task.activation == "silu":
                nodes.append(helper.make_node("Mul", [value, f"a{index}"], [f"m{index}"]))
            value = nodes[-1].output[0]
        names = f"W{index}", f"b{index}"
        constants += map(numpy_helper.from_array, (W, b), names)
        result = "y" if index == len(task.layers) - 1 else f"z{index}"
        nodes.append(helper.make_node("Gemm", [value, *names], [result]))
        value = result
    element = helper.np_dtype_to_tensor_dtype(task.X.dtype)
    X = helper.make_tensor_value_info("X", element, ["rows", task.sizes[0]])
    y = helper.make_tensor_value_info("y", element, ["rows", task.sizes[-1]])
    graph = helper.make_graph(nodes, "network", [X], [y], constants)
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = THREADS, 1
    # Its idle threads would otherwise spin through the next contender's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def _tiled(session: onnxruntime.InferenceSession, task: Task, tile_rows: int) -> Job:
    out = np.empty_like(task.y)
    bindings = []
    for start in range(0, len(out), tile_rows):
        X, y = task.X[start : start + tile_rows], out[start : start + tile_rows]
        binding = session.io_binding()
        binding.bind_cpu_input("X", X)
        binding.bind_output("y", "cpu", 0, y.dtype, y.shape, y.ctypes.data)
        bindings.append(binding)

    def run() -> Array:
        for binding in bindings:
            session.run_with_iobinding(binding)
        return out

    return Job(run)


def predict(task: Task) -> Job:
    """Predict every row."""
    session = _session(task)
    return fastest(_tiled(session, task, rows) for rows in (*TILE_ROWS, len(task.X)))


def predict_row(task: Task) -> Job:
    """Predict the first row as a caller with a fresh array would, by ``run``."""
    return Job(partial(_session(task).run, ["y"], {"X": task.X[:1]}))
