"""fastbp's side of each case, through its public interface."""

from functools import partial
from typing import Any

import fastbp
from bench.jobs import Job
from bench.sequence_tasks import SequenceTask
from bench.tasks import Fit, Task


def network(task: Task) -> fastbp.Network:
    """Build the task's network, at its starting weights and with no scaling."""
    layers = task.unflatten(task.weights)
    return fastbp.Network.from_arrays(layers, activation=task.activation)


def narx(task: SequenceTask) -> fastbp.NARX:
    """Build the task's NARX network, at its starting weights."""
    lags = range(task.order + 1)
    inner = network(task.network)
    return fastbp.NARX.from_network(inner, 1, input_lags=lags[:-1], output_lags=lags[1:])


def predict(task: Task, threads: int = 1) -> Job:
    """Predict every row."""
    return Job(partial(network(task).predict, task.X, threads=threads))


def predict_row(task: Task) -> Job:
    """Predict the first row, passed as a vector and with no options."""
    return Job(partial(network(task).predict, task.X[0]))


def gradient(task: Task, threads: int = 1) -> Job:
    """Compute the loss and its gradient."""
    return Job(partial(network(task).gradient, task.X, task.y, threads=threads))


def jacobian(task: Task, threads: int = 1) -> Job:
    """Differentiate every row's outputs by its inputs."""
    return Job(partial(network(task).jacobian, task.X, threads=threads))


def normal_equations(task: Task, threads: int = 1) -> Job:
    """Compute the loss, its gradient and the Gauss-Newton matrix."""
    return Job(partial(network(task).normal_equations, task.X, task.y, threads=threads))


def _options(method: Any, threads: int = 1) -> dict[str, Any]:
    return {"method": method, "tol": 0, "threads": threads, "seed": 0, "progress": False}


def train(task: Task, method: Any, iterations: int, threads: int = 1) -> Job:
    """Train from the starting weights, in one call."""
    net, start, options = network(task), task.weights, _options(method, threads)

    def reset() -> None:
        net.weights[:] = start

    def run() -> Fit:
        report = fastbp.train(net, task.X, task.y, max_iter=iterations, **options)
        return Fit(task.unflatten(net.weights.copy()), report.iterations)

    return Job(run, reset)


def lm(task: Task, iterations: int, threads: int = 1) -> Job:
    """Train by Levenberg-Marquardt with the dense solver and the matrix from all rows."""
    return train(task, fastbp.LM(solver="dense", curvature_rows="all"), iterations, threads)


def resume(task: Task, method: Any, iterations: int, after: int) -> Job:
    """Train for `after` iterations off the clock, then for `iterations` more in each call."""
    net = network(task)
    report = fastbp.train(net, task.X, task.y, max_iter=after, **_options(method))

    def run() -> Fit:
        nonlocal report
        done = report.iterations
        report = fastbp.train(net, task.X, task.y, resume=report, max_iter=iterations)
        return Fit(task.unflatten(net.weights.copy()), report.iterations - done)

    return Job(run)
