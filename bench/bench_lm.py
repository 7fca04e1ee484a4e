"""Levenberg-Marquardt: whole iterations, the matrix alone, and a fit to real data."""

import pytest

from bench import datasets, ours, peers, tasks
from bench.harness import SUBJECT, Against

ITERATIONS = 10


# Where the matrix is nearly all of a peer's time, a few of its iterations give the same mean.
@pytest.mark.parametrize(
    ("shape", "peer_iterations", "times_torch", "times_hand_written"),
    [
        pytest.param("8-16-1", ITERATIONS, 10, 3, id="8-16-1"),
        pytest.param("8-50-1", ITERATIONS, 10, 3, id="8-50-1"),
        pytest.param("8-24-24-1", ITERATIONS, 6, 3, id="8-24-24-1"),
        pytest.param("21-40-7", 2, 70, 18, id="21-40-7"),
    ],
)
def test_lm_iteration(compare, shape, peer_iterations, times_torch, times_hand_written):
    task = tasks.synthetic(shape)
    hand_written = {
        "dsyrk": lambda: peers.dsyrk.lm(task, peer_iterations),
        "JAX": lambda: peers.jax_lm.lm(task, peer_iterations),
    }
    compare(
        ours.lm(task, ITERATIONS),
        Against({"torch-LM": lambda: peers.torch_lm.lm(task, peer_iterations)}, times_torch),
        Against(hand_written, times_hand_written),
    )


@pytest.mark.parametrize("shape", ["100-10-100"])
def test_lm_many_outputs(compare, shape):
    task = tasks.synthetic(shape, rows=5000)
    sample = task.head(256)
    factor = len(task.X) / len(sample.X)
    # The peers' solve does not grow with the rows, so it is left out instead of being scaled.
    hand_written = {
        "dsyrk": lambda: peers.dsyrk.normal_equations(sample).scaled(factor),
        "JAX": lambda: peers.jax_lm.normal_equations(sample).scaled(factor),
    }
    (row,) = compare(ours.lm(task, ITERATIONS), Against(hand_written, 100)).rows
    row.notes = f"peers: the matrix alone, scaled from {len(sample.X)} rows"


@pytest.mark.parametrize("shape", ["8-50-1"])
def test_normal_equations(compare, shape):
    task = tasks.synthetic(shape)
    dsyrk = Against({"dsyrk": lambda: peers.dsyrk.normal_equations(task)}, 1.7)
    compare(ours.normal_equations(task), dsyrk, calls=3)


def test_kin8nm_100_iterations(compare):
    data = datasets.load("kin8nm")
    task = tasks.from_data(*data, hidden=[50])
    torch_lm = Against({"torch-LM": lambda: peers.torch_lm.lm(task, 100).whole()}, 6)
    outcome = compare(ours.lm(task, 100).whole(), torch_lm)
    errors = {
        name: (2 * task.loss(fit.layers)) ** 0.5 * data.y.std()
        for name, fit in outcome.results.items()
    }
    (row,) = outcome.rows
    row.notes = "training RMSE: " + ", ".join(f"{name} {e:.5f}" for name, e in errors.items())
    row.accurate = errors[SUBJECT] == min(errors.values())
