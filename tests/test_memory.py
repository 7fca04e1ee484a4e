"""Jobs under a memory cap: those that fit run, and the others are refused before they allocate."""

import sys

import numpy as np
import pytest
from helpers import SANITIZED, run_python, smooth, trained

from fastbp import _memory
from fastbp._dataset import read_dataset
from fastbp.training import split

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")


def run_capped(megabytes, code, folder):
    """Run code that may take this much anonymous memory on top of what the imports took."""
    preamble = f"""
        import resource
        import numpy as np, pytest, scipy.sparse, fastbp
        from pathlib import Path
        from fastbp import LM, Network, train
        from fastbp._memory import _fields
        from helpers import random_problem, smooth, trained
        trained(*smooth(), method=LM("dual"))
        used = lambda: _fields(Path("/proc/self/status"))["VmData"] * 1024
        if {SANITIZED}:  # fastbp is told the cap, and nothing enforces it
            fastbp._memory.available = lambda: {megabytes} * 10**6
        else:
            resource.setrlimit(resource.RLIMIT_DATA, (used() + {megabytes} * 10**6,) * 2)
    """
    settings = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    return run_python(preamble + code, cwd=folder, **settings).stdout.split()


@pytest.mark.parametrize(
    ("sizes", "n_rows", "megabytes", "solver"),
    [
        ([2000, 10, 1], 38, 100, "dual"),
        ([100, 10, 100], 5000, 220, "dense"),
        ([50, 300, 280, 1], 10_000, 350, "matrix_free"),
        ([50, 90, 1], 5000, 250, "matrix_free"),
    ],
)
def test_large_jobs_fit(tmp_path, sizes, n_rows, megabytes, solver):
    code = f"""
        report = train(*random_problem({sizes}, {n_rows}), max_iter=2)
        print(report.solver, report.loss < report.history["loss"][0])
    """
    assert run_capped(megabytes, code, tmp_path) == [solver, "True"]


def test_jobs_too_large_are_refused_with_the_need_and_the_way_out(tmp_path):
    code = """
        net, X, y = random_problem([100, 100, 1], 9000)
        for job, way_out in [
            (lambda: Network([10**5, 10**5, 1]), "smaller layers"),
            (lambda: net.normal_equations(X, y), "smaller network"),
            (lambda: train(net, X, y, method=LM("dense")), "matrix_free"),
            (lambda: train(net, X, y, method=LM("dual")), "matrix_free"),
            (lambda: train(net, X, y, l2="evidence"), "a number for l2"),
            (lambda: net.predict(scipy.sparse.coo_matrix((10**8, 100))), "fewer rows"),
        ]:
            with pytest.raises(MemoryError, match=f"needs .* GB of memory.*{way_out}"):
                job()
            print("refused")
    """
    assert run_capped(200, code, tmp_path) == ["refused"] * 6


@pytest.mark.parametrize("stored", ["float32", "int16"])
def test_a_memory_map_is_read_in_place(tmp_path, stored):
    table = np.lib.format.open_memmap(tmp_path / "table.npy", "w+", stored, (5_000_000, 9))
    block = np.round(100 * np.random.default_rng(0).standard_normal((10_000, 9)))
    block[:, 8] = block[:, 0] - block[:, 1]
    table.reshape(500, 10_000, 9)[:] = block
    table.flush()
    code = """
        table = np.load("table.npy", mmap_mode="r")
        X, y, net = table[:, :8], table[:, 8], Network([8, 2, 1], dtype="float32")
        report = train(net, X, y, validation=0.1, max_iter=6)
        train(net, X, y, method="adam", max_iter=1)
        print(report.validation_loss < 0.01, len(net.predict(X)))
    """
    assert run_capped(85, code, tmp_path) == ["True", "5000000"]
    del table
    (tmp_path / "table.npy").unlink()


@pytest.mark.skipif(SANITIZED, reason="AddressSanitizer holds freed memory back")
def test_a_thousand_fits_leave_memory_flat(tmp_path):
    code = """
        X, y = smooth()
        for k in range(1100):
            trained(X, y, max_iter=3, method=["lm", "adam", "lbfgs"][k % 3], validation=0.2)
            if k == 100:
                before = used()
        print(used() - before < 2e6)
    """
    assert run_capped(100, code, tmp_path) == ["True"]


def test_long_data_is_split_in_runs_that_cover_each_row_once(monkeypatch):
    monkeypatch.setattr(split, "MOST_UNITS", 200)
    X, y = smooth(1003)
    for seed in range(12):
        parts = split.split_rows(read_dataset(X, y), 0.3, seed, None, "linear")
        rows = [part.locate(np.arange(len(part))) for part in parts]
        assert parts[0].run_bits > 0
        assert sorted(np.concatenate(rows)) == list(range(1003))
    net, report = trained(X, y, validation=0.3, seed=seed, method="adam")
    assert report.loss == pytest.approx(net.gradient(X[rows[0]], y[rows[0]])[0])


@pytest.mark.parametrize(
    ("entry", "files"),
    [
        (
            "0::/pod/job",
            {"pod/memory.max": 900, "pod/memory.current": 500, "pod/job/memory.max": "max"},
        ),
        (
            "4:memory:/job",
            {"memory/memory.limit_in_bytes": 900, "memory/memory.usage_in_bytes": 500},
        ),
    ],
)
def test_a_containers_limit_is_respected(tmp_path, entry, files):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/meminfo").write_text("MemAvailable: 1000000 kB\n")
    (tmp_path / "proc/self/cgroup").write_text(f"{entry}\n")
    for name, value in files.items():
        path = tmp_path / "sys/fs/cgroup" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{value}\n")
        cache = [
            f"{prefix}{kind}_file 50"
            for prefix in ("", "total_")
            for kind in ("active", "inactive")
        ]
        path.with_name("memory.stat").write_text("\n".join(cache))
    assert _memory.available(tmp_path) == 900 - 500 + 100


def test_a_split_in_runs_finds_a_rare_class(monkeypatch):
    monkeypatch.setattr(split, "MOST_UNITS", 200)
    X, y = smooth(1003)[0], np.isin(np.arange(1003), [77, 901])
    for seed in range(12):
        for part in split.split_rows(read_dataset(X, y), 0.1, seed, None, "logistic"):
            assert y[part.locate(np.arange(len(part)))].sum() == 1


def test_predictions_can_go_to_a_memory_map(tmp_path):
    X, y = smooth()
    net, out = trained(X, y)[0], np.memmap(tmp_path / "out", float, "w+", shape=(200, 1))
    assert net.predict(X, out=out) is out
    assert np.array_equal(out, net.predict(X))
