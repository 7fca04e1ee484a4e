"""Dask: two worker processes against one, and the fixed costs of a round."""

from contextlib import contextmanager

import dask.array as da
import numpy as np
import pytest
from distributed import Client

import fastbp
from bench.harness import Against
from bench.jobs import Job
from fastbp.dask._cluster import loopback_cluster
from fastbp.dask._job import shard_job
from fastbp.training.options import read_options

ROWS = 2_000_000
CHUNKS = 8
ITERATIONS = 5


@contextmanager
def workers(count):
    """Only one cluster runs at a time, since even an idle one takes some of the cores."""
    with (
        loopback_cluster(n_workers=count, threads_per_worker=1) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def client():
    with workers(2) as client:
        yield client


def data():
    random = da.random.default_rng(0)
    X = random.uniform(-1, 1, (ROWS, 8), chunks=(ROWS // CHUNKS, -1))
    noise = random.standard_normal(ROWS, chunks=ROWS // CHUNKS)
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, -1] + 0.1 * noise


def iteration(n_workers, method):
    """One iteration, after the rows are loaded. With no workers, by `fastbp.train`."""

    def run():
        net, options = fastbp.Network([8, 50, 1]), {"method": method, "max_iter": ITERATIONS}
        if n_workers == 0:
            return fastbp.train(net, *da.compute(*data(), scheduler="sync"), threads=1, **options)
        with workers(n_workers):
            return fastbp.dask.train(net, *data(), **options)

    return Job(
        run, cost=lambda _, report: float(np.ptp(report.history["time"])) / report.iterations
    )


@pytest.mark.parametrize("method", ["lm", "lbfgs"])
def test_two_workers(compare, method):
    one = Against({"one worker": lambda: iteration(1, method)}, 1.6)
    local = Against({"fastbp.train, one thread": lambda: iteration(0, method)})
    compare(iteration(2, method), one, local, cores=2)


@pytest.mark.parametrize("shards", [2, 100])
@pytest.mark.parametrize("sums", ["gradient", "matrix"])
def test_a_round_with_no_rows_to_speak_of(compare, client, sums, shards):
    """Two workers play all the shards, so this overstates what a hundred would take."""
    net, X = fastbp.Network([8, 50, 1]), da.random.default_rng(0).random((shards, 8), chunks=(1, 8))
    problem = shard_job(client, net, X, X[:, 0], read_options({}, None)).problem
    held = problem.shards
    held._shards = [(place, [chunk]) for place, chunks in held._shards for chunk in chunks]
    held._place = lambda: None
    matrix = np.empty((len(net.weights), len(net.weights)))
    jobs = {
        "gradient": Job(lambda: problem.evaluate(net.weights, None, True)),
        "matrix": Job(lambda: problem.gram(net.weights, None, matrix)),
    }
    compare(jobs[sums], cores=2)
