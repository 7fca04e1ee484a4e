"""The sweep: each case beside its fastest peer. `bench.sweep_report` runs it and sums it up."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import fastbp
from bench import ours, peers, sequence_tasks, sweep, tasks
from bench.harness import Against
from bench.jobs import Job
from bench.machine import THREADS

RATE = 1e-4
STEPS = 20
EPOCHS = 10


def predict(case, task, folder):
    rivals = {"JAX": lambda: peers.jax_passes.predict(task)}
    if case.dtype == "float32":  # ONNX Runtime lacks most activations in float64
        rivals["ONNX Runtime"] = lambda: peers.onnx_runtime.predict(task)
    return ours.predict(task, THREADS), rivals


def gradient(case, task, folder):
    return ours.gradient(task, THREADS), {"JAX": lambda: peers.jax_passes.gradient(task)}


def jacobian(case, task, folder):
    return ours.jacobian(task, THREADS), {"JAX": lambda: peers.jax_passes.jacobian(task)}


def lm(case, task, folder):
    rivals = {"dsyrk": lambda: peers.dsyrk.lm(task, 5), "JAX": lambda: peers.jax_lm.lm(task, 5)}
    return ours.train(task, fastbp.LM(curvature_rows="all"), 5, THREADS), rivals


def mini_batch(case, task, folder):
    settings = {"batch_size": min(case.batch_size, case.rows), "learning_rate": RATE}
    method = {"adam": fastbp.Adam, "sgd": fastbp.SGD}[case.work](**settings)
    rival = {"JAX": lambda: getattr(peers.jax_adam, case.work)(task, EPOCHS, **settings)}
    return ours.train(task, method, EPOCHS, THREADS), rival


def full_batch(case, task, folder):
    rival = {"JAX": lambda: peers.jax_full_batch.rprop(task, STEPS)}
    if case.work != "rprop":
        method = "L-BFGS-B" if case.work == "lbfgs" else "CG"
        rival = {f"JAX with {method}": lambda: peers.jax_full_batch.scipy(task, STEPS, method)}
    return ours.train(task, case.work, STEPS, THREADS), rival


def predict_frame(case, task, folder):
    import pandas as pd

    frame = pd.DataFrame(task.X).add_prefix("x")
    net = ours.network(task)
    net.input_names = list(frame.columns)
    rival = {"scikit-learn": lambda: peers.scikit_learn.predict(task, frame)}
    return Job(partial(net.predict, frame, threads=THREADS)), rival


def save_and_load(case, task, folder):
    net = ours.network(task)

    def run():
        net.save(folder / "net")
        return fastbp.load(folder / "net")

    return Job(run), {"PyTorch": lambda: peers.pytorch.save_and_load(task, folder / "peer")}


def told(case):
    """One network by Adam, as scikit-learn trains it, and in the same dtype."""
    method = fastbp.Adam(batch_size=200)
    rest = {"n_members": 1, "max_iter": EPOCHS, "dtype": case.dtype}
    return case.sizes[1:-1], case.activation, method, rest


def fit(case, task, folder):
    hidden, activation, method, rest = told(case)
    settings = {"hidden": hidden, "activation": activation, "method": method, "l2": 1e-4}
    run = partial(fastbp.fit, task.X, task.y, **settings, **rest, threads=THREADS)
    batch_size = min(200, case.rows)
    rival = {
        "scikit-learn": lambda: peers.scikit_learn.adam(task, EPOCHS, batch_size, RATE).whole()
    }
    return Job(run), rival


def fitted_estimator(case, task):
    hidden, activation, method, rest = told(case)
    estimator = fastbp.sklearn.MLPRegressor(hidden, activation, solver=method, alpha=1e-4, **rest)
    return estimator.fit(task.X[:200], task.y[:200].squeeze())


def estimator(case, task, folder):
    rival = {"scikit-learn": lambda: peers.scikit_learn.predict(task, task.X)}
    return Job(partial(fitted_estimator(case, task).predict, task.X)), rival


def intervals(case, task, folder):
    rival = {"Gaussian process": lambda: peers.scikit_learn.predict_std(task, 200)}
    return Job(partial(fitted_estimator(case, task).model_.predict_interval, task.X)), rival


def simulate(case, task, folder):
    """A NARX network with the case's first hidden layer, and up to 30 lags of each signal."""
    order = min(case.sizes[0], 30)
    record = sequence_tasks.narx(order, case.sizes[1], case.rows + order)
    run = partial(ours.narx(record).simulate, record.u, record.y[:order])
    return Job(run), {"JAX": lambda: peers.jax_scan.simulate(record)}


class Work(NamedTuple):
    """How to build a case's contenders, its multiply-adds, and whether it needs a plain slope."""

    contenders: Callable
    cost: Callable[[sweep.Case], float]
    plain: bool = False


def passes(count):
    return lambda case: count * case.rows * (case.n_weights + 20 * sum(case.sizes))


def epochs(case):
    return passes(EPOCHS * (3 + 100 / case.batch_size))(case) + 3e6 * case.rows / case.batch_size


WORK = {
    "predict": Work(predict, passes(1)),
    "gradient": Work(gradient, passes(3)),
    "jacobian": Work(jacobian, lambda case: passes(2 + min(case.sizes[0], case.sizes[-1]))(case)),
    "lm": Work(
        lm, lambda case: (case.rows * case.sizes[-1] + case.n_weights) * case.n_weights**2, True
    ),
    "adam": Work(mini_batch, epochs),
    "sgd": Work(mini_batch, epochs),
    **dict.fromkeys(["rprop", "cg", "scg", "lbfgs"], Work(full_batch, passes(6 * STEPS))),
    "frame": Work(predict_frame, passes(1), True),
    "fit": Work(fit, lambda case: passes(10 * EPOCHS)(case) + 1e5 * case.rows, True),
    "estimator": Work(estimator, passes(1), True),
    "intervals": Work(intervals, lambda case: passes(20)(case) + 2e5 * case.rows, True),
    "simulate": Work(simulate, lambda case: case.rows * (1e5 + 1e3 * case.sizes[1]), True),
    "files": Work(save_and_load, passes(1), True),
}


def is_usable(case):
    work = WORK[case.work]
    cells = case.rows * (case.sizes[0] * case.sizes[-1] if case.work == "jacobian" else 1)
    small = max(cells, case.rows * max(case.sizes)) <= sweep.MOST_CELLS
    known = not work.plain or case.activation in tasks.ACTIVATIONS
    return small and known and work.cost(case) <= sweep.MOST_WORK


def pytest_generate_tests(metafunc):
    cases = []
    for number in range(metafunc.config.getoption("sweep")):
        random = np.random.default_rng([metafunc.config.getoption("sweep_seed"), number])
        draws = iter(partial(sweep.draw, list(WORK)[number % len(WORK)], random), None)
        cases.append(next(filter(is_usable, draws)))
    metafunc.parametrize("case", cases, ids=str)


def test_sweep(compare, case, tmp_path):
    work = WORK[case.work]
    subject, rivals = work.contenders(case, case.task(), tmp_path)
    repeatable = case.work in ("predict", "gradient", "jacobian", "frame", "estimator")
    calls = int(np.clip(1e8 / work.cost(case), 1, 200)) if repeatable else 1
    compare(subject, Against(rivals, 1), calls=calls, cores=THREADS)
