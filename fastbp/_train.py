"""`fastbp.train`."""

import time
from collections.abc import Callable
from typing import Any

from ._losses import Huber
from ._network import Network
from ._types import Table
from .training import loop
from .training.methods import Method
from .training.report import Report
from .training.row_job import row_job


def train(
    net: Any,
    X: Table,
    y: Table,
    *,
    method: str | Method | None = None,
    loss: str | Huber | None = None,
    l2: float | str | None = None,
    sample_weight: Table = None,
    frozen: Table = None,
    validation: float | tuple[Table, Table] | None = None,
    groups: Table = None,
    horizon: int | None = None,
    patience: int | None = None,
    max_iter: int | None = None,
    max_time: float | None = None,
    target_loss: float | None = None,
    tol: float | None = None,
    callback: Callable[[Report], object] | None = None,
    progress: bool | str | None = None,
    threads: int | None = None,
    seed: int | None = None,
    resume: Report | None = None,
) -> Report:
    """Train a network in place, as told.

    A network that has no scaling and still has its initial weights takes its scaling from the
    training rows. After Ctrl-C, or an exception in the callback, it holds the best weights so far;
    the ``KeyboardInterrupt`` carries the report as ``report``.

    An option left at None takes the default named here or, with `resume`, that run's value.

    Parameters
    ----------
    net : Network, NARX or Elman
    X : array or frame of shape (n, n_inputs)
        With feedback this is u, or None with no input, and time runs along the rows. Then X, y
        and `sample_weight` may be lists of separate experiments.
    y : array or frame of shape (n, n_outputs), or (n,) for one output
        NaN marks a missing cell. Classes are one-hot rows or probabilities.
    method : str or settings, default "lm"
        ``lm``, ``sgd``, ``adam``, ``rprop``, ``cg``, ``scg`` or ``lbfgs``; or an :class:`LM`,
        :class:`SGD`, :class:`Adam`, :class:`Rprop`, :class:`CG`, :class:`SCG` or :class:`LBFGS`.
    loss : {"squared", "huber", "cross_entropy"} or Huber
        By default squared for a linear output, and else the cross-entropy.
    l2 : float or "evidence", default 0
        Adds ``l2 / (2 n) * |W|²``, biases free. ``"evidence"`` lets LM choose it.
    sample_weight : array of shape (n,)
        A weight of 2 counts as two rows.
    frozen : boolean array of the shape of ``net.weights``
        True for the weights that must not change.
    validation : float or (X, y)
        A fraction of the rows to hold out, or other rows. The best weights on them are restored.
        With feedback, the fraction is the end of each experiment, and it is scored in free run.
    groups : array of shape (n,)
        Rows with the same label stay on the same side of the split. With feedback, one label for
        each experiment.
    horizon : int
        With feedback, the steps that the model runs on its own outputs before it restarts from
        measured ones: 1 is one step ahead. By default, free run. A model that blows up at this
        horizon first has its feedback weakened.
    patience : int
        Iterations without a better validation loss before stopping. By default 20 for LM, 100
        for Rprop and 50 for the others.
    max_iter : int, default 1000
        Accepted steps, or epochs, in this call.
    max_time : float
        Seconds, checked between iterations.
    target_loss : float
        Stop at this training loss.
    tol : float
        Stop when the objective falls by less than this share of itself over several iterations.
        By default 1e-4 for SGD and Adam, else 1e-7. Zero turns the convergence tests off.
    callback : function of a Report
        Called after each iteration, with the network at that iteration. True stops the run.
    progress : "auto" or bool, default "auto"
        ``"auto"`` shows a bar after a second, on a terminal or in a notebook.
    threads : int
        By default, what CPU affinity, ``OMP_NUM_THREADS`` and threadpoolctl allow. The result
        does not depend on it.
    seed : int
        For the validation split, shuffling and sampling. Runs repeat without one too.
    resume : Report
        Go on exactly where that run stopped. Only the stopping rules, `callback`, `progress` and
        `threads` may change.

    Returns
    -------
    Report
    """
    arguments = dict(locals())
    del arguments["net"], arguments["X"], arguments["y"], arguments["resume"]
    started = time.perf_counter()
    if isinstance(net, Network):
        options = loop.options_for(arguments, resume, net.weights)
        return loop.minimise(row_job(net, X, y, options), options, resume, started)

    from .dynamics.job import sequence_job
    from .dynamics.model import FeedbackModel

    if not isinstance(net, FeedbackModel):
        raise TypeError(
            f"train takes a Network, NARX or Elman, not {type(net).__name__}. An Ensemble is "
            "read-only: train a copy of one of its members."
        )
    options = loop.options_for(arguments, resume, net.weights)
    job = sequence_job(net, X, y, options, resumed=resume is not None)
    return loop.minimise(job, options, resume, started)
