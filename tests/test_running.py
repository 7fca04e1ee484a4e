"""Threads, forks, signals, imports and instruction sets."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import METHODS, ROOT, SLOWDOWN, random_problem, run_python, smooth, trained
from threadpoolctl import threadpool_info, threadpool_limits

from fastbp import LM
from fastbp._core import runtime

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, forks or sends signals")


def blas_threads():
    """Of NumPy's BLAS, which is the one that fastbp calls."""
    libraries = [each for each in threadpool_info() if each["user_api"] == "blas"]
    return min((each["num_threads"] for each in libraries), default=1)


@pytest.mark.parametrize("method", [*METHODS, LM("matrix_free"), LM("dual")])
def test_one_and_two_threads_give_the_same_bits(method):
    X, y = smooth(900 if method == LM("dual") else 9000)
    one, two = (
        trained(X, y, hidden=[30, 20], method=method, threads=threads, max_iter=3)[0].weights
        for threads in (1, 2)
    )
    assert np.array_equal(one, two)


def test_many_threads_predict_on_one_network():
    net, X, _ = random_problem([5, 40, 2], 3000)
    parts = [X[: 1 + n * n % 3000] for n in range(200)]
    with ThreadPoolExecutor(8) as pool:
        assert all(map(np.array_equal, pool.map(net.predict, parts), map(net.predict, parts)))


def test_two_fits_at_once_agree_and_restore_the_blas():
    X, y = smooth(2000)
    wanted, together = trained(X, y)[0].weights, threading.Barrier(2, timeout=60)

    def fit(max_iter):
        def watch(report):
            if report.iterations == 1:
                together.wait()
            assert blas_threads() == 1

        return trained(X, y, callback=watch, max_iter=max_iter)[0].weights

    before = blas_threads()
    with ThreadPoolExecutor(2) as pool:
        for lengths in ([2, 10], [10, 2]):
            assert np.array_equal(list(pool.map(fit, lengths))[lengths.index(10)], wanted)
            assert blas_threads() == before


def test_the_default_follows_threadpoolctl():
    with threadpool_limits(1):
        assert runtime.count_threads(None) == 1


@linux
@pytest.mark.parametrize(
    ("setup", "threads", "environment"),
    [
        ("", 1, {}),
        ("", None, {"OMP_NUM_THREADS": "1"}),
        ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", None, {}),
    ],
)
def test_one_thread_means_one(tmp_path, setup, threads, environment):
    code = f"""
        import os
        from helpers import *
        {setup}
        before = len(os.listdir("/proc/self/task"))
        trained(*smooth(20_000), hidden=[40], threads={threads}, max_iter=2)
        assert len(os.listdir("/proc/self/task")) == before
    """
    assert run_python(code, cwd=tmp_path, **environment).returncode == 0


def test_joblib_workers_do_not_oversubscribe(tmp_path):
    code = """
        import joblib

        def allowed():
            from fastbp._core import runtime
            return runtime.count_threads(None)

        workers = max(2, joblib.cpu_count())
        print(*set(joblib.Parallel(workers)(joblib.delayed(allowed)() for _ in range(2))))
    """
    assert run_python(code, cwd=tmp_path).stdout.split() == ["1"]


@linux
def test_a_child_forked_after_training_can_train(tmp_path):
    code = """
        import os, signal
        from helpers import *
        fit = lambda: trained(*smooth(20_000), hidden=[40], threads=2, max_iter=2)[0].weights
        wanted = fit()
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(not np.array_equal(fit(), wanted))
        print(os.wait()[1], np.array_equal(fit(), wanted))
    """
    assert run_python(code, cwd=tmp_path).stdout.split() == ["0", "True"]


@linux
@pytest.mark.parametrize(
    ("sizes", "n_rows", "method"),
    [
        ([30, 100, 1], 400_000, "LM('dense', 'all')"),
        ([100, 100, 1], 10, "LM('dense')"),
        ([30, 600, 600, 1], 300_000, "SGD(1e-4, batch_size=1)"),
    ],
)
def test_ctrl_c_interrupts_one_long_iteration(tmp_path, sizes, n_rows, method):
    """The signal comes inside the first step, which would take many seconds to finish."""
    code = f"""
        import signal, time
        import numpy as np, fastbp
        X = np.random.default_rng(0).standard_normal(({n_rows}, {sizes[0]}), np.float32)
        net = fastbp.Network({sizes}, dtype="float32")
        report = fastbp.train(net, X, X[:, 0], method=fastbp.{method}, max_iter=0)
        before, start = net.weights.copy(), time.process_time()
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_PROF, 0.5)
        try:
            fastbp.train(net, X, X[:, 0], resume=report, max_iter=9, threads=1)
        except KeyboardInterrupt as error:
            print(time.process_time() - start < {1.5 * SLOWDOWN}, error.report.iterations)
        assert np.array_equal(net.weights, before)
    """
    assert run_python(code, cwd=tmp_path).stdout.split() == ["True", "0"]


def test_predicting_imports_nothing_heavy(tmp_path):
    code = """
        import sys, fastbp
        fastbp.Network([2, 3, 1]).predict([1, 2])
        print(*{"scipy", "tqdm", "threadpoolctl", "fastbp.training"} & set(sys.modules))
    """
    assert run_python(code, cwd=tmp_path).stdout.split() == []


def test_the_instruction_set_can_be_forced_and_seen(tmp_path):
    code = "import fastbp; fastbp.show_config()"
    assert "isa        baseline" in run_python(code, cwd=tmp_path, FASTBP_ISA="baseline").stdout
    refused = run_python(code, cwd=tmp_path, check=False, FASTBP_ISA="mmx")
    assert "FASTBP_ISA is 'mmx'" in refused.stderr


def test_a_source_folder_with_no_binary_says_so(tmp_path):
    (tmp_path / "fastbp" / "_core").mkdir(parents=True)
    (tmp_path / "fastbp" / "_core" / "__init__.py").touch()
    (tmp_path / "fastbp" / "__init__.py").write_text((ROOT / "fastbp" / "__init__.py").read_text())
    assert "source checkout" in run_python("import fastbp", cwd=tmp_path, check=False).stderr


def test_the_floating_point_mode_is_left_as_it_was():
    trained(*smooth(), method="adam")
    assert np.float64(1e-308) / 100 > 0
