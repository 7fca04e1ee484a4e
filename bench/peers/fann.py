"""Online backpropagation by FANN's float32 library, through ctypes."""

import ctypes
import weakref
from ctypes import c_float, c_uint, c_void_p
from ctypes.util import find_library

import numpy as np

from bench.jobs import Job
from bench.tasks import Fit, Task

_path = find_library("floatfann")
if _path is None:
    raise ImportError("libfloatfann was not found. Install FANN (libfann-dev on Debian).")
_library = ctypes.CDLL(_path)
_library.fann_create_standard_array.restype = c_void_p
_library.fann_create_train_from_callback.restype = c_void_p

# Values of FANN's enumerations.
LINEAR_ACTIVATION = LINEAR_ERROR = INCREMENTAL_TRAINING = 0
# FANN's code for each activation, and the steepness that gives the usual function.
ACTIVATIONS = {"tanh": (5, 1.0), "logistic": (3, 0.5)}
CONNECTION = np.dtype([("source", np.uintc), ("target", np.uintc), ("weight", np.float32)])
ROW_CALLBACK = ctypes.CFUNCTYPE(None, c_uint, c_uint, c_uint, c_void_p, c_void_p)


def _network(task: Task, learning_rate: float) -> c_void_p:
    sizes = (c_uint * len(task.sizes))(*task.sizes)
    net = c_void_p(_library.fann_create_standard_array(len(sizes), sizes))
    function, steepness = ACTIVATIONS[task.activation]
    _library.fann_set_activation_function_hidden(net, function)
    _library.fann_set_activation_steepness_hidden(net, c_float(steepness))
    _library.fann_set_activation_function_output(net, LINEAR_ACTIVATION)
    _library.fann_set_activation_steepness_output(net, c_float(1))
    _library.fann_set_train_error_function(net, LINEAR_ERROR)
    _library.fann_set_training_algorithm(net, INCREMENTAL_TRAINING)
    _library.fann_set_learning_rate(net, c_float(learning_rate))
    return net


def _training_data(task: Task) -> c_void_p:
    def copy_row(row: int, _n_in: int, _n_out: int, inputs: int, targets: int) -> None:
        for address, values in ((inputs, task.X[row]), (targets, task.y[row])):
            ctypes.memmove(address, values.tobytes(), values.nbytes)

    shape = len(task.X), task.sizes[0], task.sizes[-1]
    return c_void_p(_library.fann_create_train_from_callback(*shape, ROW_CALLBACK(copy_row)))


def online_sgd(task: Task, epochs: int, learning_rate: float) -> Job:
    """Train from the starting weights, one row at a time. FANN does not shuffle."""
    task = task.astype("float32")
    net, data = _network(task, learning_rate), _training_data(task)
    # FANN lists the connections unit by unit, so each layer's block is transposed.
    indices = np.arange(len(task.weights))
    order = np.concatenate([block.T.ravel() for block in task.blocks(indices)])
    inverse = np.argsort(order)
    connections = np.empty(len(order), CONNECTION)
    address = c_void_p(connections.ctypes.data)
    _library.fann_get_connection_array(net, address)

    def reset() -> None:
        connections["weight"] = task.weights[order]
        _library.fann_set_weight_array(net, address, len(connections))

    def run() -> Fit:
        for _ in range(epochs):
            _library.fann_train_epoch(net, data)
        _library.fann_get_connection_array(net, address)
        return Fit(task.unflatten(connections["weight"][inverse]), epochs)

    weakref.finalize(run, _library.fann_destroy, net)
    weakref.finalize(run, _library.fann_destroy_train, data)
    return Job(run, reset)
