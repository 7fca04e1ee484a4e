"""Each kernel's share of the processor's peak, AVX2 against AVX-512, and Cholesky against LAPACK.

Against "peak", the ratio is the share: the peer does the same count of multiply-adds in registers.
"""

import ctypes
import subprocess
from functools import partial
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np
import pytest

import fastbp
from bench import ours, tasks
from bench.harness import LEVEL, Against
from bench.jobs import Job
from fastbp._core import runtime
from fastbp._core.cholesky import Cholesky

FLAGS = {
    "avx512": ["-mavx512f", "-DVECTOR_BYTES=64"],
    "avx2": ["-mavx2", "-mfma", "-DVECTOR_BYTES=32"],
    "baseline": ["-DVECTOR_BYTES=16"],
}


@pytest.fixture(scope="module")
def peak(tmp_path_factory):
    """Builds the rival that does so many multiply-adds of so many bytes each."""
    library = tmp_path_factory.mktemp("peak") / "peak.so"
    flags = ["-O2", "-shared", "-fPIC", "-ffp-contract=fast", *FLAGS[runtime.current_isa()]]
    subprocess.run(["cc", *flags, Path(__file__).with_name("peak.c"), "-o", library], check=True)
    spin = ctypes.CDLL(str(library)).spin
    spin.argtypes = ctypes.c_double, ctypes.c_float
    return lambda count, size: Against({"peak": lambda: Job(partial(spin, count * size / 4, 1))})


def pair_products(sizes):
    """The multiply-adds for one row of the matrix, with one hidden layer or one output."""
    blocks = list(zip([n + 1 for n in sizes], [*sizes[1:-1], 1], strict=False))
    return sum(
        a[0] * (a[0] + 1) * a[1] * (a[1] + 1) / 4 if a is b else a[0] * a[1] * b[0] * b[1]
        for a, b in combinations_with_replacement(blocks, 2)
    )


@pytest.mark.parametrize("shape", ["8-16-1", "8-50-1", "8-24-24-1", "21-40-7"])
def test_peak_lm(compare, peak, shape):
    task = tasks.synthetic(shape)
    count = len(task.X) * pair_products(task.sizes) + len(task.weights) ** 3 / 6  # as in float32
    compare(ours.lm(task, 10), peak(count, 4))


@pytest.mark.parametrize("shape", ["8-50-1"])
def test_peak_normal_equations(compare, peak, shape):
    task = tasks.synthetic(shape)
    compare(ours.normal_equations(task), peak(len(task.X) * pair_products(task.sizes), 8))


@pytest.mark.parametrize("shape", ["8-16-1", "8-50-1", "21-64-64-7", "64-256-256-10"])
@pytest.mark.parametrize("work", ["predict", "gradient"])
def test_peak_passes(compare, peak, work, shape):
    task = tasks.synthetic(shape, dtype="float32")
    count = (
        len(task.weights) if work == "predict" else 3 * len(task.weights) - task.layers[0][0].size
    )
    compare(getattr(ours, work)(task), peak(len(task.X) * count, 4), calls=10)


@pytest.mark.parametrize("n", [161, 501, 1167, 3000])
def test_cholesky(compare, peak, n):
    from scipy.linalg.lapack import dpotrf

    root = np.random.default_rng(0).standard_normal((n, 50))
    matrix, work = root @ root.T + np.eye(n), np.empty((n, n))

    def lapack(lower):
        np.copyto(work, matrix)  # a rejected step needs the matrix again
        dpotrf(work.T, lower=lower, clean=0, overwrite_a=1)

    halves = {f"dpotrf {half}": partial(Job, partial(lapack, half == "L")) for half in "LU"}
    subject = Job(partial(Cholesky(n).factor, matrix, np.zeros(n), 1))
    compare(subject, Against(halves, LEVEL), peak(n**3 / 6, 8), calls=max(1, 2000 // n))


def on_isa(name, job):
    def run():
        before = runtime.current_isa()
        runtime.use_isa(name)
        try:
            return job.run()
        finally:
            runtime.use_isa(before)

    return Job(run, job.reset)


@pytest.mark.parametrize("shape", ["8-16-1", "8-50-1", "21-64-64-7"])
@pytest.mark.parametrize("work", ["predict", "gradient", "adam", "lm"])
def test_avx2(compare, work, shape):
    if "avx512" not in runtime.supported_isas():
        pytest.skip("needs AVX-512 to compare with")
    task = tasks.synthetic(shape.replace("64-64", "40") if work == "lm" else shape, dtype="float32")
    job = {
        "adam": lambda task: ours.train(task, fastbp.Adam(), 5),
        "lm": lambda task: ours.lm(task, 3),
    }.get(work, getattr(ours, work, None))(task)
    wide = Against({"AVX-512": lambda: on_isa("avx512", job)}, 1 / 2.2)
    compare(on_isa("avx2", job), wide, calls=10 if work in ("predict", "gradient") else 1)
