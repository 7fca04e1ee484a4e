"""Networks with feedback: free-run training, simulation and stepping, and `identify`."""

from functools import partial
from time import perf_counter

import numpy as np
import pytest

import fastbp
from bench import datasets, ours, peers, sequence_tasks, systems
from bench.harness import SUBJECT, Against
from bench.jobs import Job
from bench.machine import pinned

ITERATIONS = 10
# Test rows that set the state.
START = 50
SHAPES = [pytest.param(3, 10, id="3+3-10-1"), pytest.param(6, 12, id="6+6-12-1")]


def lm(task):
    model, method = ours.narx(task), fastbp.LM(curvature_rows="all")
    options = {"method": method, "max_iter": ITERATIONS, "tol": 0, "threads": 1, "progress": False}
    reset = partial(np.copyto, model.weights, task.network.weights)
    return Job(partial(fastbp.train, model, task.u, task.y, **options), reset)


@pytest.mark.parametrize("rows", [1000, 20_000])
@pytest.mark.parametrize(("order", "hidden"), SHAPES)
def test_free_run_lm_iteration(compare, order, hidden, rows):
    task = sequence_tasks.narx(order, hidden, rows)
    rivals = [Against({"JAX": lambda: peers.jax_scan.lm(task, 3)}, 5)]
    if rows <= 1000:
        rivals.append(Against({"pyrenn": lambda: peers.pyrenn_lm.lm(task, 1)}, 100))
    compare(lm(task), *rivals)


@pytest.mark.parametrize("rows", [1000, 20_000])
@pytest.mark.parametrize(("order", "hidden"), SHAPES)
def test_simulate(compare, order, hidden, rows):
    task = sequence_tasks.narx(order, hidden, rows)
    job = Job(partial(ours.narx(task).simulate, task.u, task.y[:order]))
    outcome = compare(job, Against({"JAX": lambda: peers.jax_scan.simulate(task)}, 3), calls=10)
    for result in outcome.results.values():
        np.testing.assert_allclose(
            np.ravel(result)[-100:], outcome.results[SUBJECT][-100:, 0], atol=1e-9
        )


def test_step(compare):
    task = sequence_tasks.narx(3, 10, 100)
    stepper = ours.narx(task).stepper(task.u, task.y)
    compare(Job(partial(stepper.step, np.array([0.5]))), calls=10_000, limit=1e-6)


@pytest.mark.parametrize("rows", [100_000, 1_000_000])
def test_free_run_lm_on_long_records(compare, rows):
    compare(lm(sequence_tasks.narx(3, 10, rows)))


def split_of(name):
    if name in systems.SYSTEMS:
        return systems.simulated_split(name)
    if name in datasets.PUBLISHED_BOUNDS:
        return datasets.published_split(name)
    # The reactor's last third, and the sunspots from 1921 on.
    data, cut = datasets.load(name), {"daisy-cstr": 5000, "sunspots-yearly": 221}[name]
    return datasets.Split(data.take(slice(cut)), None, data.take(slice(cut - START, None)))


def arx(data, order):
    """A linear model by least squares one step ahead."""
    lags = range(order + 1)
    shape = data.X.shape[1], data.y.shape[1]
    model = fastbp.NARX(*shape, input_lags=lags, output_lags=lags[1:], hidden=[])
    fastbp.train(model, *data, horizon=1)
    return model


def errors(model, data, horizon=None):
    run = (
        model.predict(*data, horizon=horizon) if horizon else model.simulate(data.X, data.y[:START])
    )
    return np.sqrt(np.mean((run - data.y)[START:] ** 2, axis=0))


@pytest.mark.parametrize(
    "name", ["silverbox", "cascaded-tanks", "daisy-cstr", "sunspots-yearly", *systems.SYSTEMS]
)
def test_identify(name, capsys):
    """Prints test errors beside those of the ARX order that does best on the test rows."""
    train, _, test = split_of(name)
    with pinned(2):
        started = perf_counter()
        model = fastbp.identify(*train, progress=False)
        seconds = perf_counter() - started
    linear = [arx(train, order) for order in (1, 2, 3, 4, 6, 9, 13, 20, 40)]
    with capsys.disabled():
        print(f"\n{name}: {seconds:.1f} s, {model}")
        for horizon in [None] if model.n_inputs else [1, 4]:
            found = errors(model, test, horizon)
            best = min((errors(each, test, horizon) for each in linear), key=np.prod)
            print(f"  horizon {horizon}: RMSE {found}, ARX {best}")
    most = {"silverbox": 0.2e-3, "cascaded-tanks": 0.33}.get(name, np.inf)
    assert found.max() <= most
