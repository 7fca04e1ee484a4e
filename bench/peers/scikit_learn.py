"""scikit-learn's MLPRegressor, with no penalty and no early stop."""

import warnings
from typing import Any

import sklearn
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.neural_network import MLPRegressor

from bench.jobs import Job
from bench.tasks import Fit, Task


def _train(task: Task, iterations: int, **settings: Any) -> Job:
    model = MLPRegressor(
        hidden_layer_sizes=task.sizes[1:-1],
        activation=task.activation,
        alpha=0,
        tol=0,
        max_iter=1,
        n_iter_no_change=2**30,
        warm_start=True,
        random_state=0,
        **settings,
    )
    y = task.y[:, 0] if task.sizes[-1] == 1 else task.y

    def run() -> Fit:
        unchecked = sklearn.config_context(assume_finite=True, skip_parameter_validation=True)
        with warnings.catch_warnings(), unchecked:
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.fit(task.X, y)
        return Fit(list(zip(model.coefs_, model.intercepts_, strict=True)), model.n_iter_)

    def reset() -> None:
        model.coefs_ = [W.copy() for W, _ in task.layers]
        model.intercepts_ = [b.copy() for _, b in task.layers]

    # A warm start is the only public way to choose the weights, and it needs a fitted model.
    run()
    model.set_params(max_iter=iterations)
    return Job(run, reset)


def adam(task: Task, epochs: int, batch_size: int, learning_rate: float) -> Job:
    """Train by Adam from the starting weights."""
    return _train(task, epochs, batch_size=batch_size, learning_rate_init=learning_rate)


def lbfgs(task: Task, iterations: int) -> Job:
    """Train by L-BFGS from the starting weights."""
    return _train(task, iterations, solver="lbfgs")


def predict(task: Task, X: Any) -> Job:
    """Predict from an array or a frame, with the checks that users get by default."""
    model = MLPRegressor(hidden_layer_sizes=task.sizes[1:-1], activation=task.activation)
    model.partial_fit(X[:2], task.y[:2].squeeze() if task.sizes[-1] == 1 else task.y[:2])
    model.coefs_, model.intercepts_ = map(list, zip(*task.layers, strict=True))
    return Job(lambda: model.predict(X))


def predict_std(task: Task, n_rows: int) -> Job:
    """Predict with uncertainty, by a Gaussian process that has learnt the first rows."""
    model = GaussianProcessRegressor(alpha=0.01, optimizer=None)
    model.fit(task.X[:n_rows], task.y[:n_rows])
    return Job(lambda: model.predict(task.X, return_std=True))
