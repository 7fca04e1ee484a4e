"""Every contender does the work that it is timed for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bench import tasks

# More rows than the smaller tiles hold, and a multiple of no tile or batch size.
ROWS = 601
RATE = 0.01


def contender(name):
    return pytest.importorskip(f"bench.{name}", exc_type=ImportError)


def result(job):
    """Run twice, so that any state that a reset misses shows."""
    job.measure()
    return job.measure()[1]


@pytest.fixture(
    scope="module", params=[("3-5-1", "tanh"), ("4-6-5-3", "logistic"), ("3-4-2", "relu")], ids=str
)
def task(request):
    shape, activation = request.param
    return tasks.synthetic(shape, ROWS, activation)


def reference_equations(task, weights):
    """Return the gradient and the Gauss-Newton matrix, by central differences."""

    def outputs(weights):
        return tasks.forward(task.unflatten(weights), task.X, task.activation).ravel()

    steps = 1e-7 * np.eye(len(weights))
    jacobian = np.array([outputs(weights + h) - outputs(weights - h) for h in steps]) / 2e-7
    residuals = outputs(weights) - task.y.ravel()
    return jacobian @ residuals / len(task.X), jacobian @ jacobian.T / len(task.X)


@pytest.mark.parametrize("name", ["ours", "peers.onnx_runtime", "peers.jax_passes"])
def test_predictions(task, name):
    outputs = result(contender(name).predict(task.astype("float32")))
    assert outputs.dtype == np.float32
    assert_allclose(outputs, tasks.forward(task.layers, task.X, task.activation), atol=1e-5)


def test_jax_gradient(task):
    loss, gradient = result(contender("peers.jax_passes").gradient(task))
    assert_allclose(loss, task.loss(task.layers))
    assert_allclose(tasks.flatten(gradient), reference_equations(task, task.weights)[0], atol=1e-6)


@pytest.mark.parametrize("name", ["ours", "peers.dsyrk", "peers.jax_lm"])
def test_gauss_newton_system(task, name):
    loss, gradient, matrix = result(contender(name).normal_equations(task))
    expected_gradient, expected_matrix = reference_equations(task, task.weights)
    assert_allclose(loss, task.loss(task.layers), rtol=1e-5)
    assert_allclose(gradient, expected_gradient, atol=1e-5)
    assert_allclose(np.tril(matrix), np.tril(expected_matrix), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "method", "settings"),
    [
        ("ours", "lm", ()),
        ("peers.dsyrk", "lm", ()),
        ("peers.jax_lm", "lm", ()),
        ("peers.torch_lm", "lm", ()),
        ("peers.scikit_learn", "lbfgs", ()),
        ("peers.scikit_learn", "adam", (16, RATE)),
        ("peers.jax_adam", "adam", (16, RATE)),
        ("peers.pytorch", "adam", (16, RATE)),
    ],
)
def test_training_lowers_the_loss(task, name, method, settings):
    fit = result(getattr(contender(name), method)(task, 10, *settings))
    assert fit.iterations == 10
    assert task.loss(fit.layers) < 0.7 * task.loss(task.layers)


@pytest.mark.parametrize("name", ["peers.jax_adam", "peers.pytorch", "peers.scikit_learn"])
def test_first_adam_step_follows_the_gradient_sign(task, name):
    fit = result(contender(name).adam(task, 1, ROWS, RATE))
    gradient, _ = reference_equations(task, task.weights)
    step = tasks.flatten(fit.layers) - task.weights
    assert_allclose(step, -RATE * np.sign(gradient), atol=0.1 * RATE)


def test_fann_steps_along_the_gradient():
    task = tasks.synthetic("4-6-5-3").head(1)
    fit = result(contender("peers.fann").online_sgd(task, 1, RATE))
    gradient, _ = reference_equations(task, task.weights)
    assert_allclose(tasks.flatten(fit.layers), task.weights - RATE * gradient, atol=1e-6)
