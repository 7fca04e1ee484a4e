"""Promises that `train` keeps, held to `fit`, `identify`, files and exports as well."""

import gc
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from feedback import linear_system
from helpers import METHODS, ROOT, assert_close, run_python, smooth, trained
from scipy import sparse
from threadpoolctl import threadpool_info

import fastbp
from fastbp._loading import KINDS
from fastbp.auto.folds import make_folds
from fastbp.auto.sample import read_sample

SAVED = sorted((ROOT / "tests" / "saved").glob("*.npz"))
linux = pytest.mark.skipif(sys.platform != "linux", reason="forks, or needs glibc's locales")


def quick_fit(X, y, **options):
    given = {"hidden": 4, "activation": "tanh", "l2": 0.1, "n_members": 2, "max_iter": 10}
    return fastbp.fit(X, y, **given | options)


def read_only(values):
    return np.broadcast_to(values, values.shape)


FORMS = [np.ndarray.tolist, np.int16, np.asfortranarray, read_only, pd.DataFrame, pl.DataFrame]


@pytest.mark.parametrize("form", FORMS, ids=lambda form: form.__qualname__)
def test_fit_and_feedback_take_any_form_and_leave_it_unchanged(form):
    X, y = smooth(60)
    X, y = np.round(9 * X), np.round(9 * np.c_[y, -(y**2)])

    def results(X, y):
        narx = fastbp.NARX(3, 2, hidden=[2])
        fastbp.train(narx, X, y, max_iter=2)
        return quick_fit(X, y).predict_std(X), narx.predict(X, y)[2:]

    given = form(X.copy()), form(y.copy())
    assert all(map(np.array_equal, results(*given), results(X, y)))
    assert all(map(np.array_equal, given, (X, y)))


@pytest.mark.parametrize("library", [pd, pl])
def test_every_result_of_an_ensemble_matches_columns_by_name(library):
    X, y = smooth(60)
    frame = library.DataFrame(dict(zip("abc", X.T, strict=True)))
    model = quick_fit(frame, y)
    for call in (model.predict, model.predict_interval, model.jacobian, model.extrapolates):
        assert np.array_equal(call(frame[["c", "a", "b"]]), call(X))
        with pytest.raises(ValueError, match="lacks column 'b'"):
            call(frame[["c", "a"]])
        with pytest.raises(ValueError, match="NaN in row 0, column 1"):
            call(X * [1, np.nan, 1])


def test_fit_refuses_what_train_refuses():
    X, y = smooth(30)
    frame = pd.DataFrame(X, columns=list("abc"))
    for data, message in [
        ((X, np.where(np.arange(30) == 4, np.inf, y)), "y has infinity in row 4"),
        ((frame, pd.Series(y)[::-1]), "different orders"),
        ((frame.assign(b=pd.Categorical([1, 2] * 15)), y), "'b' of X is categorical"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            fastbp.fit(*data)
    with pytest.raises(MemoryError, match="Dense X"):
        fastbp.fit(sparse.coo_matrix((10**6, 10**7)), np.zeros(10**6))


def test_a_constant_column_has_no_effect_on_an_ensemble():
    X, y = smooth(60)
    model = quick_fit(X * [1, 1, 0], y)
    assert np.array_equal(model.predict(X), model.predict(X * [1, 1, 0]))


@pytest.mark.parametrize("seed", range(5))
def test_every_fold_of_fit_trains_on_a_class_of_three(seed):
    sample = read_sample(smooth(100)[0], np.arange(100) < 3, "classification", None, None, seed)
    rare = sample.data.y[:, 0]
    held = [rare[fold.held].sum() for fold in make_folds(sample, seed)]
    assert max(held) == 1 and sum(held) == 3


@pytest.mark.parametrize("kind", [fastbp.SGD, fastbp.Adam])
def test_weights_are_repeats_in_a_full_batch(kind):
    (X, y), counts = smooth(60), np.arange(60) % 3
    method = kind(0.01, batch_size=None)
    weighted = trained(X, y, sample_weight=counts, method=method, l2=0.5)[0]
    repeated = trained(X.repeat(counts, 0), y.repeat(counts), method=method, l2=0.5)[0]
    assert_close(weighted.weights, repeated.weights, 1e-10)


@pytest.mark.parametrize(("output", "row"), [("logistic", [0, 1, 1]), ("softmax", [0, 0, 1])])
def test_probabilities_saturate(isa, dtype, output, row):
    layer = np.array([[-1, 1, 2]], dtype), np.zeros(3, dtype)
    found = fastbp.Network.from_arrays([layer], output=output).predict([1e30, -1e30])
    assert_close(found, np.array([row, [1, 0, 0]]), 1e-7)


def test_an_ensemble_doubts_huge_inputs():
    model, far = quick_fit(*smooth(60)), 1e30 * np.array([[1, -1, 1], [-1, -1, 1]])
    assert np.isfinite(model.predict_interval(far)).all() and model.extrapolates(far).all()


def others_share(job):
    """The processor time that other threads took, over that of this one."""
    time.sleep(0.2)  # the BLAS's threads spin for a while after any earlier work
    total, own = time.process_time(), time.thread_time()
    job()
    return (time.process_time() - total) / (time.thread_time() - own) - 1


@pytest.mark.parametrize("method", METHODS)
def test_one_thread_keeps_the_blas_idle(method):
    X, y = smooth(300)
    options = {"hidden": [200, 200], "method": method, "threads": 1, "max_iter": 4}
    assert others_share(lambda: trained(X, y, **options)) < 0.1


def test_one_thread_keeps_the_blas_idle_for_intervals():
    X = np.random.default_rng(0).standard_normal((30_000, 20))
    model = quick_fit(X[:200], X[:200, 0] ** 2, hidden=20, threads=1)
    assert others_share(lambda: model.predict_interval(X, threads=1)) < 0.1


def test_fit_and_identify_at_once_agree_and_restore_the_limits():
    (X, y), record = smooth(100), linear_system(200, noise=0.1)
    jobs = [
        lambda: quick_fit(X, y).predict_std(X),
        lambda: quick_fit(X, -y, method="lbfgs").predict_std(X),
        lambda: fastbp.identify(*record, input_lags=[1], output_lags=[1, 2], hidden=[]).weights,
    ]
    wanted, limits = [job() for job in jobs], threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        assert all(map(np.array_equal, pool.map(lambda job: job(), jobs), wanted))
    assert threadpool_info() == limits


@linux
def test_a_child_forked_after_fit_can_fit(tmp_path):
    code = """
        import os, signal
        from helpers import *
        X, y = smooth(3000)
        given = dict(hidden=20, activation="tanh", l2=0.1, n_members=1, max_iter=2, threads=2)
        wanted = fastbp.fit(X, y, **given).predict_std(X)
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(not np.array_equal(fastbp.fit(X, y, **given).predict_std(X), wanted))
        print(os.wait()[1])
    """
    assert run_python(code, cwd=tmp_path).stdout == "0\n"


def test_the_thousandth_run_makes_the_calls_of_the_second():
    """A count of calls shows growing work as time would, without the noise."""
    X, y = smooth(20)

    def count_calls():
        events = []
        gc.collect()
        sys.setprofile(lambda frame, event, argument: events.append(event))
        trained(X, y, max_iter=1)
        sys.setprofile(None)
        return len(events)

    trained(X, y, max_iter=1)
    second = count_calls()
    for _ in range(1000):
        trained(X, y, max_iter=1)
    assert count_calls() <= 1.01 * second


def test_a_model_of_each_kind_is_kept():
    assert {fastbp.load(path)._kind for path in SAVED} == set(KINDS)


@pytest.mark.parametrize("name", ["network", "ensemble-draws", "narx", "elman"])
def test_each_format_version_gives_the_same_model(name):
    models = [fastbp.load(ROOT / "tests" / "saved" / f"{name}-{version}.npz") for version in (1, 2)]
    np.testing.assert_equal(*(model.__getstate__() for model in models))


def exercise(folder):
    """Load a model of each kind, and write what it predicts, its C, and what it learns next."""
    os.mkdir(folder)
    for path in SAVED:
        model, name = fastbp.load(path), f"{folder}/{path.stem}"
        fastbp.export.to_c(model, f"{name}.c")
        X, y = (
            np.sin(np.arange(40 * n)).reshape(40, n) ** 2 for n in (model.n_inputs, model.n_outputs)
        )
        if isinstance(model, fastbp.Ensemble):
            np.save(name, model.jacobian(X))
        else:
            fastbp.train(model, X, y, max_iter=3)
        model.save(f"{name}.model")


def contents(folder):
    def read(path):
        if path.suffix != ".model":
            return path.read_bytes()
        with np.load(path) as file:  # the archive itself may hold the time
            return [file[name].tobytes() for name in file]

    return {path.name: read(path) for path in folder.iterdir()}


@pytest.mark.parametrize("comma", [False, pytest.param(True, marks=linux)])
def test_another_process_writes_the_same_bits_in_any_locale(tmp_path, comma):
    code, environment = "import locale, test_cases\n", {}
    if comma:
        command = ["localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "de_DE"]
        if not shutil.which("localedef") or subprocess.run(command, capture_output=True).returncode:
            pytest.skip("needs localedef and the sources of the locales")
        environment = {"LOCPATH": str(tmp_path), "LC_ALL": "de_DE"}
        code += "locale.setlocale(locale.LC_ALL, ''); assert locale.str(0.5) == '0,5'\n"
    run_python(code + "test_cases.exercise('there')", cwd=tmp_path, **environment)
    exercise(tmp_path / "here")
    assert contents(tmp_path / "there") == contents(tmp_path / "here")
