"""pyrenn: Levenberg-Marquardt on real-time recurrent learning, in NumPy."""

import contextlib
import io

import numpy as np
import pyrenn

from bench.jobs import Job
from bench.sequence_tasks import SequenceTask
from bench.tasks import Fit


def lm(task: SequenceTask, iterations: int) -> Job:
    """Train the same layers and lags in free run, from pyrenn's own starting weights.

    pyrenn takes one more Jacobian than steps, and that is counted as an iteration.
    """
    lags = list(range(task.order + 1))
    net = pyrenn.CreateNN([1, task.network.sizes[1], 1], dIn=lags[:-1], dOut=lags[1:])
    start = np.random.default_rng(0).uniform(-0.5, 0.5, len(net["w"]))
    assert len(start) == len(task.network.weights)

    def run() -> Fit:
        net["w"] = start.copy()
        with contextlib.redirect_stdout(io.StringIO()):
            pyrenn.train_LM(task.u, task.y, net, k_max=iterations)
        return Fit([], iterations + 1)

    return Job(run)
