"""Dask: two worker processes against one, and the fixed costs of a round."""

from contextlib import ExitStack

import dask.array as da
import numpy as np
import pytest
from distributed import Client

import fastbp
from bench.harness import Against
from bench.jobs import Job
from fastbp.dask._cluster import loopback_cluster

ROWS = 2_000_000
CHUNKS = 8
ITERATIONS = 5


@pytest.fixture(scope="module")
def clients():
    """By their number of workers. Each worker has one thread."""
    with ExitStack() as stack:
        clusters = {
            n: stack.enter_context(loopback_cluster(n_workers=n, threads_per_worker=1))
            for n in (1, 2)
        }
        yield {
            n: stack.enter_context(Client(cluster, set_as_default=False))
            for n, cluster in clusters.items()
        }


def data(rows, n_inputs):
    random = da.random.default_rng(0)
    X = random.uniform(-1, 1, (rows, n_inputs), chunks=(rows // CHUNKS, -1))
    noise = random.standard_normal(rows, chunks=rows // CHUNKS)
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, -1] + 0.1 * noise


def iteration(client, shape, rows, method):
    """One iteration, after the rows are loaded. With no client, by `fastbp.train`."""
    sizes = list(map(int, shape.split("-")))
    train, options = fastbp.dask.train, {"client": client}
    if client is None:
        train, options = fastbp.train, {"threads": 1}
        X, y = da.compute(*data(rows, sizes[0]), scheduler="synchronous")
    else:
        X, y = client.persist(list(data(rows, sizes[0])))
    return Job(
        lambda: train(fastbp.Network(sizes), X, y, method=method, max_iter=ITERATIONS, **options),
        cost=lambda _, report: float(np.ptp(report.history["time"])) / report.iterations,
    )


@pytest.mark.parametrize("method", ["lm", "lbfgs"])
def test_two_workers(compare, clients, method):
    case = "8-50-1", ROWS, method
    one = Against({"one worker": lambda: iteration(clients[1], *case)}, 1.6)
    local = Against({"fastbp.train, one thread": lambda: iteration(None, *case)})
    compare(iteration(clients[2], *case), one, local, cores=2)


def test_a_round_with_no_work(compare, clients):
    """Rprop makes one round an iteration. The difference is the cost of one more task."""
    one = Against({"one worker": lambda: iteration(clients[1], "2-2-1", 80, "rprop")})
    compare(iteration(clients[2], "2-2-1", 80, "rprop"), one, cores=2)
