"""Training on real worker processes, on loopback."""

import logging
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, random_problem, run_python, smooth

import fastbp
from fastbp._losses import choose_loss
from fastbp.training import split
from fastbp.training.options import read_options
from fastbp.training.row_job import row_job

distributed = pytest.importorskip("distributed")

import dask.array as da  # noqa: E402
import dask.dataframe as dd  # noqa: E402

from fastbp.dask import _cluster, _problem  # noqa: E402
from fastbp.dask._job import shard_job  # noqa: E402
from fastbp.dask._total import add_up, mean_of, weighted_total  # noqa: E402


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "silence_logs": logging.CRITICAL}
    with _cluster.loopback_cluster(**settings) as cluster, distributed.Client(cluster) as client:
        yield client


def uneven(values):
    n = len(values)
    return da.from_array(
        values, chunks=((0, n // 2, 1, 0, n // 7, n - n // 2 - n // 7 - 1), -1)[: values.ndim]
    )


def jobs(client, net, X, y, **arguments):
    """The same job on this machine and on the workers, with other chunks for each table."""
    spread = {
        name: da.from_array(value, chunks=len(X) // 3) if isinstance(value, np.ndarray) else value
        for name, value in arguments.items()
    }
    here = row_job(net.copy(), X, y, read_options(arguments, None))
    targets = da.from_array(y, chunks=(len(y) // 2 + 1, 1)[: y.ndim])
    return here, shard_job(client, net.copy(), uneven(X), targets, read_options(spread, None))


def gram(problem, weights, output_weights):
    matrix = np.zeros((len(weights), len(weights)))
    problem.gram(weights, output_weights, matrix)
    return np.triu(matrix)


@pytest.mark.parametrize(
    ("output", "loss"), [("linear", "squared"), ("linear", "huber"), ("softmax", "cross_entropy")]
)
def test_sums_equal_one_machines(client, output, loss):
    net, X, y = random_problem([4, 6, 3], 700, output=output, bypass=True)
    sample_weight = np.random.default_rng(0).integers(0, 4, 700) * np.linspace(1, 9, 700)
    sample_weight[350] = 0  # all of one chunk
    y[5] = y[400, 1] = np.nan
    here, there = jobs(client, net, X, y, loss=loss, sample_weight=sample_weight, validation=0.2)
    assert there.signature == here.signature
    at = net.weights, np.array([1.0, 0.5, 2.0])
    for one, many in [
        (here.problem, there.problem),
        (here.validation, there.validation),
        (here.problem.sample(90, (1, 2)), there.problem.sample(90, (1, 2))),
    ]:
        for part in range(2):
            assert_close(many.evaluate(*at, True)[part], one.evaluate(*at, True)[part], 1e-12)
        assert_close(gram(many, *at), gram(one, *at), 1e-12)
        product = one.gauss_newton_product(*at, net.weights)
        assert_close(many.gauss_newton_product(*at, net.weights), product, 1e-12)
        for found, wanted in zip(many.factors(*at), one.factors(*at), strict=True):
            assert_close(np.hstack(found[1]), np.hstack(wanted[1]), 1e-12)
    assert_close(there.problem.total_weight, here.problem.total_weight, 1e-12)
    assert_close(there.problem.observed_weights(), here.problem.observed_weights(), 1e-12)


def test_scaling_equals_one_machines(client):
    X, y = smooth(300)
    X, y = np.sort(X, axis=0) * [1e200, 1, 0] + [0, 1e6, 0.1], np.c_[y * 1e-9, y]
    y[:160, 1] = np.nan
    here, there = fastbp.Network([3, 4, 2]), fastbp.Network([3, 4, 2])
    fastbp.train(here, X, y, max_iter=0)
    fastbp.dask.train(there, uneven(X), uneven(y), max_iter=0)
    for name, wanted in vars(here.scaling).items():
        np.testing.assert_allclose(getattr(there.scaling, name), wanted, rtol=1e-9)


@pytest.mark.parametrize(
    ("n_rows", "options"),
    [
        (30_000, {"validation": 0.2, "l2": 0.1}),
        (400, {"l2": "evidence"}),
        (400, {"method": fastbp.LM(solver="matrix_free"), "max_iter": 2}),
        (20, {"method": fastbp.LM(solver="dual")}),
        *[(400, {"method": name}) for name in ("lbfgs", "cg", "scg", "rprop")],
        (400, {"method": fastbp.Adam(batch_size=None)}),
    ],
)
def test_training_ends_where_one_machine_does(client, n_rows, options):
    X, y = smooth(n_rows)
    here, there = fastbp.Network([3, 6, 1]), fastbp.Network([3, 6, 1])
    options = {"max_iter": 6} | options
    wanted = fastbp.train(here, X, y, **options)
    found = fastbp.dask.train(there, uneven(X), uneven(y), client=client, **options)
    assert found.iterations == wanted.iterations
    assert found.loss == pytest.approx(wanted.loss, rel=0.01)
    np.testing.assert_allclose(*(x.history["validation_loss"] for x in (found, wanted)), rtol=0.01)
    assert there.gradient(X, y)[0] == pytest.approx(here.gradient(X, y)[0], rel=0.01)


def test_frames_with_a_validation_pair_and_resume(client):
    X, y = smooth(300)
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y, row=range(300))
    frame = dd.from_pandas(table, npartitions=4)
    frame, table = frame[frame["row"] >= 80], table[80:]  # unknown sizes, one of them zero
    options = {"validation": (table[["c", "b", "a"]][:50], table["y"][:50]), "max_iter": 2}
    here, there = fastbp.Network([3, 4, 1]), fastbp.Network([3, 4, 1])
    wanted = fastbp.train(here, table[["a", "b", "c"]], table["y"], **options | {"max_iter": 4})
    data = frame[["a", "b", "c"]], frame["y"].repartition(npartitions=2)
    first = pickle.loads(pickle.dumps(fastbp.dask.train(there, *data, **options)))
    found = fastbp.dask.train(there, *data, resume=first)
    assert there.input_names == ("a", "b", "c")
    assert_close(found.history["validation_loss"], wanted.history["validation_loss"], 1e-4)


def held_rows(job):
    def rows(chunk):
        data = chunk.sides[1]
        return [] if data is None else data.X[data.index, 0]

    return np.concatenate(job.problem.shards.each(rows)).astype(int)


@pytest.mark.parametrize("long", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
def test_the_split_is_stratified_and_keeps_groups_whole(client, monkeypatch, long, grouped):
    rows = np.arange(600)
    groups, rare = np.char.add("batch ", (rows % 50).astype(str)), rows % 50 < 3
    if long:
        monkeypatch.setattr(split, "MOST_UNITS", 500)
    net, y = fastbp.Network([1, 2], output="softmax"), np.c_[rare, ~rare]
    here, there = jobs(
        client, net, rows[:, None], y, validation=0.2, groups=groups if grouped else None
    )
    held = np.isin(rows, held_rows(there))
    assert held.mean() == pytest.approx(0.2, abs=0.03)
    assert 0 < rare[held].sum() < rare.sum()
    assert not (grouped and set(groups[held]) & set(groups[~held]))
    assert long or np.array_equal(rows[held], here.validation.data.index)


def test_each_chunk_draws_its_share_of_a_large_sample(monkeypatch):
    monkeypatch.setattr(_problem, "WHOLE_SAMPLE", 10)
    net, X, y = random_problem([2, 1], 1000)
    chunks = [
        _problem.Chunk((net._read(X[first:stop], y[first:stop], None),), (first,))
        for first, stop in [(0, 100), (100, 1000)]
    ]
    loss = choose_loss(None, "linear")
    selection = _problem.Selection(net, loss, 0, 1000, 1.0, (200, (0,)))
    assert [len(set(part.data.index)) for part in selection.problems(chunks, 1)] == [20, 180]


def traffic(client, n_rows):
    """The bytes sent and received for a gradient and a matrix. None pass between workers."""
    X = da.random.default_rng(0).standard_normal((n_rows, 3), chunks=(n_rows // 4, 3))
    net = fastbp.Network([3, 30, 1])
    problem = shard_job(client, net, X, X[:, 0], read_options({}, None)).problem
    moved, received = [], []

    def between_workers(dask_worker):
        return dask_worker.state.transfer_incoming_count_total

    def counting(method, sizes, measure):
        def counted(*arguments, **options):
            result = method(*arguments, **options)
            sizes.append(len(pickle.dumps(measure((arguments, options), result))))
            return result

        return counted

    with pytest.MonkeyPatch.context() as patch:
        before = sum(client.run(between_workers).values())
        patch.setattr(client, "map", counting(client.map, moved, lambda sent, _: sent))
        patch.setattr(client, "gather", counting(client.gather, received, lambda _, got: got))
        problem.evaluate(net.weights, None, True)
        gram(problem.sample(n_rows // 2, (0,)), net.weights, None)
    assert sum(client.run(between_workers).values()) == before
    return sum(moved), sum(received)


def test_traffic_does_not_grow_with_the_rows(client):
    assert traffic(client, 200_000) == pytest.approx(traffic(client, 2000), rel=0.01)


def test_sums_do_not_depend_on_their_grouping():
    random = np.random.default_rng(0)
    means = random.standard_normal((30, 1000)) * 10.0 ** random.integers(-5, 5, (30, 1))
    weights = random.random(30)

    def total(rows):
        return weighted_total(zip(weights[rows], means[rows].copy(), strict=True))

    whole = mean_of(total(slice(None)))
    assert_close(whole, np.average(means, axis=0, weights=weights), 1e-14)
    np.testing.assert_array_equal(
        mean_of(add_up(total(slice(k, None, 7)) for k in range(7))), whole
    )


def test_chunks_move_only_to_shorten_a_round():
    workers = {"a": 1, "b": 1}
    assert _cluster.balance([5, 5, 5], ["a", "b", "a"], workers) == ["a", "b", "a"]
    assert _cluster.balance([5] * 4, ["a"] * 4, workers) == ["b", "b", "a", "a"]
    assert _cluster.balance([5] * 4, ["gone", None, "a", "a"], {"a": 1, "b": 3}).count("b") == 3


def test_a_tree_of_sums(client, monkeypatch):
    net, X, y = random_problem([3, 4, 1], 100)
    problem = jobs(client, net, X, y)[1].problem
    wanted = problem.evaluate(net.weights, None, True)[1]
    place = problem.shards._shards[0][0]
    # Each chunk plays a worker of its own.
    shards = [(place, [chunk]) for chunk in problem.shards.chunks]
    monkeypatch.setattr(problem.shards, "_shards", shards)
    monkeypatch.setattr(_cluster, "FAN_IN", 2)
    np.testing.assert_array_equal(problem.evaluate(net.weights, None, True)[1], wanted)


def test_bad_data_is_named_and_leaves_the_network_alone(client):
    X, y = smooth(100)
    net, broken = fastbp.Network([3, 2, 1]), X.copy()
    broken[77, 2] = np.nan
    frame = dd.from_pandas(pd.DataFrame(X).assign(y=y), npartitions=2)
    turned = dd.from_pandas(pd.Series(y)[::-1], npartitions=2, sort=False)
    for data, options, error, message in [
        ((uneven(broken), uneven(y)), {}, ValueError, "X has NaN in row 77, column 2"),
        ((uneven(X), uneven(y[1:])), {}, ValueError, "X has 100 rows, but y has 99"),
        ((uneven(X), uneven(y * np.nan)), {}, ValueError, "No row is left"),
        ((uneven(X[:, :2]), uneven(y)), {}, ValueError, "takes 3 columns"),
        ((frame[[0, 1, 2]], turned), {}, ValueError, "ambiguous"),
        ((uneven(X), y), {"validation": (broken, y)}, ValueError, "In validation: X has NaN"),
        ((uneven(X), y), {"validation": 0.2, "groups": 0 * y}, ValueError, "only one group"),
        ((uneven(X), y), {"method": "adam"}, ValueError, r"Adam\(batch_size=None\)"),
        ((uneven(X), y), {"epochs": 3}, TypeError, "no option 'epochs'"),
        ((uneven(X), y), {"client": "here"}, TypeError, "distributed.Client"),
        ((X, y), {}, TypeError, "fastbp.train"),
    ]:
        with pytest.raises(error, match=message):
            fastbp.dask.train(net, *data, **options)
    assert net._is_fresh()


def test_every_message_counts_rows_from_the_start_of_the_whole_table(client):
    X, y = uneven(smooth(100)[0]), np.eye(2)[np.arange(100) % 2]
    net, late = fastbp.Network([3, 2], output="softmax"), np.arange(100) == 91
    for options in [
        {"y": np.where(late[:, None], np.inf, y)},
        {"y": np.where(late[:, None], 7, y)},
        {"y": np.where(late[:, None], 1, y)},
        {"sample_weight": np.where(late, -1, 1)},
        {"groups": np.where(late, np.nan, y[:, 0]), "validation": 0.5},
    ]:
        with pytest.raises(ValueError, match=r"in row 91\b"):
            fastbp.dask.train(net, X, **{"y": y} | options)


def test_a_chunk_with_no_row_to_learn_from_is_left_out(client):
    X, y = smooth(100)
    y[:50] = np.nan
    here, there = jobs(client, fastbp.Network([3, 2, 1]), X, y)
    assert there.problem.n_rows == here.problem.n_rows == 50


def test_float32_rounding_does_not_make_a_column_vary(client):
    X, y = smooth()
    X = X.astype(np.float32)
    X[:, 2] = np.float32(0.3) * X[:, 0] / X[:, 0]
    net = fastbp.Network([3, 2, 1])
    fastbp.dask.train(net, uneven(X), y, max_iter=0)
    assert len(set(X[:, 2])) > 1 and net.scaling.x_gain[2] == 0


@pytest.mark.parametrize(("output", "row"), [("logistic", [0]), ("softmax", [0, 1])])
def test_only_one_class_is_refused(client, output, row):
    net = fastbp.Network([3, len(row)], output=output)
    with pytest.raises(ValueError, match="only one class"):
        fastbp.dask.train(net, uneven(smooth()[0]), np.tile(row, (200, 1)))


def test_frozen_weights_of_a_column_that_starts_to_vary_stay(client):
    X, y = smooth()
    net = fastbp.Network([3, 2, 1])
    fastbp.train(net, X * [1, 1, 0], y, max_iter=2)
    before = net.weights.copy()
    fastbp.dask.train(net, uneven(X), y, frozen=np.arange(len(before)) < 6, max_iter=2)
    assert np.array_equal(net.weights[:6], before[:6])


def test_a_run_that_the_solver_refuses_leaves_the_network_new(client):
    net, refused = fastbp.Network([3, 2, 1]), {"l2": "evidence", "method": fastbp.LM("matrix_free")}
    with pytest.raises(ValueError, match="matrix-free"):
        fastbp.dask.train(net, *map(uneven, smooth()), **refused)
    assert net._is_fresh()


def test_a_worker_killed_mid_run_changes_nothing(client):
    X, y = map(uneven, smooth(20_000))
    calm, shaken = fastbp.Network([3, 6, 1]), fastbp.Network([3, 6, 1])
    options, before = {"max_iter": 8, "validation": 0.1}, set(client.nthreads())

    def kill(report):
        if report.iterations == 3:
            client.cluster.workers[0].process.process._process.kill()

    fastbp.dask.train(calm, X, y, **options)
    fastbp.dask.train(shaken, X, y, callback=kill, **options)
    assert before - set(client.nthreads())
    np.testing.assert_array_equal(shaken.weights, calm.weights)
    client.wait_for_workers(2)


def test_with_no_client_a_cluster_starts_on_loopback_and_ends(tmp_path):
    code = """
        import dask.array as da, fastbp, helpers, psutil

        def listening():
            found = psutil.Process().net_connections()
            return {c.laddr.ip for c in found if c.status == psutil.CONN_LISTEN}

        X, y = (da.from_array(a, chunks=50) for a in helpers.smooth())
        seen = set()
        report = fastbp.dask.train(
            fastbp.Network([3, 4, 1]), X, y, max_iter=3, callback=lambda _: seen.update(listening())
        )
        print(report.iterations, seen, listening())
    """
    done = run_python(code, cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("3 {'127.0.0.1'} set()\n", "")
