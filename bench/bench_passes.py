"""Prediction and full gradients, in float32."""

import pytest

from bench import ours, peers, tasks
from bench.harness import Against

PREDICT_TARGETS = {"8-16-1": 2, "8-50-1": 2, "21-64-64-7": 3, "64-256-256-10": 2}


@pytest.mark.parametrize("shape", PREDICT_TARGETS)
def test_predict(compare, shape):
    task = tasks.synthetic(shape, rows=100_000, dtype="float32")
    runtimes = {
        "ONNX Runtime": lambda: peers.onnx_runtime.predict(task),
        "JAX": lambda: peers.jax_passes.predict(task),
    }
    compare(ours.predict(task), Against(runtimes, PREDICT_TARGETS[shape]), calls=3)


@pytest.mark.parametrize("shape", ["8-16-1"])
def test_predict_one_row(compare, shape):
    task = tasks.synthetic(shape, dtype="float32")
    onnx = Against({"ONNX Runtime": lambda: peers.onnx_runtime.predict_row(task)}, 10)
    compare(ours.predict_row(task), onnx, calls=5000)


@pytest.mark.parametrize("shape", ["8-50-1", "21-64-64-7"])
def test_gradient(compare, shape):
    task = tasks.synthetic(shape, dtype="float32")
    jax = Against({"JAX": lambda: peers.jax_passes.gradient(task)}, 2.5)
    compare(ours.gradient(task), jax, calls=10)
