"""One epoch of Adam or online SGD, and one iteration of L-BFGS."""

import pytest

import fastbp
from bench import ours, peers, tasks
from bench.harness import LEVEL, Against

EPOCHS = 10
LEARNING_RATE = 1e-3

# Shape, activation and batch size, then the target against JAX.
ADAM_TARGETS = {
    ("8-50-1", "tanh", 32): 3,
    ("8-50-1", "relu", 32): 3,
    ("8-50-1", "tanh", 4): 3,
    ("8-50-1", "tanh", 10): 3,
    ("21-64-64-7", "tanh", 32): 2.5,
    ("21-64-64-7", "relu", 32): 2.5,
    ("21-64-64-7", "tanh", 10): 2.5,
    ("21-64-64-7", "tanh", 256): 2,
    ("784-256-128-10", "tanh", 128): 1,
    ("784-256-128-10", "relu", 128): 1,
}


@pytest.mark.parametrize(("shape", "activation", "batch_size"), ADAM_TARGETS)
def test_adam_epoch(compare, shape, activation, batch_size):
    task = tasks.synthetic(shape, activation=activation, dtype="float32")
    settings = {"batch_size": batch_size, "learning_rate": LEARNING_RATE}
    epochs = EPOCHS if len(task.weights) < 100_000 else 3
    target = ADAM_TARGETS[shape, activation, batch_size]
    # One epoch is enough for these two: it takes far longer than their set-up.
    eager = {
        "scikit-learn": lambda: peers.scikit_learn.adam(task, 1, **settings),
        "PyTorch": lambda: peers.pytorch.adam(task, 1, **settings),
    }
    compare(
        ours.train(task, fastbp.Adam(**settings), epochs),
        Against({"JAX": lambda: peers.jax_adam.adam(task, epochs, **settings)}, target),
        Against(eager),
    )


@pytest.mark.parametrize("shape", ["8-16-1", "8-50-1"])
def test_online_sgd_epoch(compare, shape):
    task = tasks.synthetic(shape, dtype="float32")
    method = fastbp.SGD(learning_rate=LEARNING_RATE, momentum=0.0, batch_size=1)
    fann = Against({"FANN": lambda: peers.fann.online_sgd(task, EPOCHS, LEARNING_RATE)}, 4)
    compare(ours.train(task, method, EPOCHS), fann)


@pytest.mark.parametrize("shape", ["8-50-1", "21-64-64-7"])
def test_lbfgs_iteration(compare, shape):
    task, iterations = tasks.synthetic(shape), 30
    sklearn = Against({"scikit-learn": lambda: peers.scikit_learn.lbfgs(task, iterations)}, 5)
    compare(ours.train(task, fastbp.LBFGS(), iterations), sklearn)


@pytest.mark.parametrize("name", ["adam", "sgd"])
def test_late_epochs(compare, name):
    """A high rate kills relu units, whose optimiser state then decays to denormal numbers."""
    task = tasks.synthetic("21-64-64-7", activation="relu", dtype="float32")
    if name == "adam":
        method = fastbp.Adam(learning_rate=0.02, batch_size=32)
    else:
        method = fastbp.SGD(learning_rate=0.02, momentum=0.9, batch_size=32)
    early = Against({"first epochs": lambda: ours.train(task, method, EPOCHS)}, LEVEL)
    # Adam's second moments need about 80,000 steps to decay that far.
    compare(ours.resume(task, method, EPOCHS, after=400), early)
