"""Levenberg-Marquardt past its usual limits: many weights, many rows, data larger than memory.

These take minutes, so each runs once: ``pytest bench -k large --large``.
"""

import resource
from pathlib import Path
from time import perf_counter

import numpy as np
import pytest

import fastbp
from bench import tasks
from bench.jobs import Job
from bench.table import Row
from fastbp._memory import _fields


@pytest.fixture(autouse=True)
def asked_for(pytestconfig):
    if not pytestconfig.getoption("large"):
        pytest.skip("takes minutes; pass --large")


def time_to_reach(report, loss):
    reached = report.history["loss"] <= loss
    return report.history["time"][reached.argmax()] if reached.any() else np.inf


def test_large_few_rows(compare):
    task = tasks.synthetic("2000-10-1", rows=38)
    compare(Job(lambda: fastbp.train(fastbp.Network(task.sizes), task.X, task.y)).whole(), limit=1)


def test_large_many_weights(compare):
    task = tasks.synthetic("50-300-280-1", rows=10_000)
    data, options = (task.X, task.y), {"max_time": 60, "max_iter": 10**6, "threads": 1}
    lbfgs = fastbp.train(fastbp.Network(task.sizes), *data, method="lbfgs", **options)
    lm = fastbp.train(fastbp.Network(task.sizes), *data, target_loss=lbfgs.loss, **options)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    notes = f"loss {lbfgs.loss:.1e}; {lm.solver} solver; the process peaked at {peak:.0f} MB"
    seconds = time_to_reach(lm, lbfgs.loss)
    compare.rows.append(Row("100,000 weights", seconds, {"L-BFGS": lbfgs.time}, 1, notes=notes))


def test_large_many_rows(compare):
    task = tasks.synthetic("8-50-1", rows=1_000_000)
    y = task.y + np.random.default_rng(0).normal(0, 0.3, task.y.shape)

    def train(rows, **options):
        method = fastbp.LM(curvature_rows=rows)
        return fastbp.train(
            fastbp.Network(task.sizes), task.X, y, method=method, threads=1, **options
        )

    full = train("all", max_iter=60)
    goal = full.loss * 1.01
    seconds = time_to_reach(train("auto", target_loss=goal, max_time=full.time), goal)
    rival = {"all rows": time_to_reach(full, goal)}
    notes = "both to within 1% of the loss of 60 all-rows iterations"
    compare.rows.append(Row("1,000,000 rows", seconds, rival, 5, notes=notes))


def test_large_memory_map(compare, tmp_path):
    block = tasks.synthetic("8-16-1", rows=1_000_000, dtype="float32")
    table = np.lib.format.open_memmap(tmp_path / "table.npy", "w+", "float32", (112 * 10**6, 9))
    table.reshape(112, -1, 9)[:] = np.c_[block.X, block.y]
    table.flush()
    anonymous = []

    def watch(_):
        anonymous.append(_fields(Path("/proc/self/status"))["RssAnon"] / 1e3)

    net, start = fastbp.Network(block.sizes, dtype="float32"), perf_counter()
    X, y = table[:, :8], table[:, 8]
    fastbp.train(net, X, y, validation=0.1, max_iter=3, callback=watch, threads=1)
    notes = f"three iterations with validation; {max(anonymous):.0f} MB of anonymous memory"
    compare.rows.append(
        Row(f"{table.nbytes / 1e9:.1f} GB memmap", perf_counter() - start, notes=notes)
    )
    (tmp_path / "table.npy").unlink()
