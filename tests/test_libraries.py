"""What fastbp relies on in threadpoolctl, OpenMP, LAPACK and ONNX."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_close, run_python, smooth, trained
from portable import MODELS, model_and_rows, outputs
from threadpoolctl import ThreadpoolController

import fastbp
from fastbp import _blas
from fastbp._core import runtime

needs_a_team = pytest.mark.skipif(runtime.count_threads(None) < 2, reason="needs two threads")


@pytest.mark.skipif(sys.platform == "darwin", reason="Accelerate has no limit to set")
def test_threadpoolctl_finds_numpys_blas(tmp_path):
    code = """
        from fastbp._blas import _libraries
        print(sum(len(_libraries(per_thread=scope).info()) for scope in (False, True)))
    """
    assert int(run_python(code, cwd=tmp_path).stdout) > 0


@needs_a_team
def test_a_limit_for_one_thread_is_set_and_restored_in_each(monkeypatch):
    """OpenMP stands in for MKL, whose limit is the calling thread's too."""
    openmp = ThreadpoolController().select(user_api="openmp")
    stand_ins = {True: openmp, False: openmp.select(user_api="blas")}
    monkeypatch.setattr(_blas, "_libraries", lambda per_thread: stand_ins[per_thread])
    before, later = runtime.count_threads(None), _blas.one_blas_thread()
    with ThreadPoolExecutor(1) as other:
        with _blas.one_blas_thread():
            other.submit(later.__enter__).result()
            assert other.submit(runtime.count_threads, None).result() == 1
        assert runtime.count_threads(None) == before
        other.submit(later.__exit__, None, None, None).result()
        assert other.submit(runtime.count_threads, None).result() == before


@needs_a_team
@pytest.mark.parametrize("method", ["lm", "lbfgs", "adam"])
def test_openmp_may_give_fewer_threads_than_were_asked_for(tmp_path, method):
    code = f"""
        from helpers import *
        net = trained(*smooth(9000), hidden=[30, 20], method="{method}", threads=2, max_iter=3)[0]
        np.save("weights.npy", net.weights)
    """
    run_python(code, cwd=tmp_path, OMP_THREAD_LIMIT="1")
    wanted = trained(*smooth(9000), hidden=[30, 20], method=method, threads=2, max_iter=3)[0]
    assert np.array_equal(np.load(tmp_path / "weights.npy"), wanted.weights)


@pytest.mark.parametrize("solver", ["dense", "dual", "matrix_free"])
@pytest.mark.parametrize("size", [1e10, 1e17])
def test_overflow_does_not_reach_lapack(dtype, solver, size):
    """Its eigenvalue routines raise for NaN."""
    X, y = smooth(50)
    net = fastbp.Network([3, 4, 4, 1], activation="relu", dtype=dtype)
    net.weights *= 0.5
    report = fastbp.train(net, X * size, y, method=fastbp.LM(solver), max_iter=3)
    assert report.loss <= report.history["loss"][0]


@pytest.mark.parametrize("name", MODELS)
def test_onnx_means_the_same_by_the_standards_own_reference(tmp_path, name):
    reference = pytest.importorskip("onnx.reference")
    model, X = model_and_rows(name)
    fastbp.export.to_onnx(model, tmp_path / "model.onnx")
    evaluator = reference.ReferenceEvaluator(os.fspath(tmp_path / "model.onnx"))
    assert_close(evaluator.run(None, {"X": X})[0], outputs(model, X), 1e-12)
