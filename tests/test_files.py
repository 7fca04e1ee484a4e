"""Saving and loading: nothing is lost, and no file can do harm."""

import copy
import io
import json
import os
import pickle
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, random_problem, run_python, smooth, trained

import fastbp
from fastbp import Network, _archive

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files and limits")


@pytest.fixture
def saved(tmp_path):
    trained(*smooth())[0].save(tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, **entries):
    """Replace entries of the archive by raw bytes."""
    with zipfile.ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (contents | {f"{k}.npy": v for k, v in entries.items()}).items():
            archive.writestr(name, data)


def npy(values):
    stream = io.BytesIO()
    np.save(stream, values)
    return stream.getvalue()


@pytest.mark.parametrize("way", ["file", "pickle", "deepcopy"])
@pytest.mark.parametrize("fresh", [False, True])
def test_a_copy_predicts_and_trains_to_the_same_bits(tmp_path, dtype, way, fresh):
    X, y = smooth()
    X = pd.DataFrame(X, columns=['a"*/', "b\nc", "größe"])
    net = Network([3, 5, 4, 1], activation=["silu", "sin"], bypass=True, dtype=dtype)
    if not fresh:
        fastbp.train(net, X, y, max_iter=3)
    net.save(tmp_path / "net.model")
    assert os.listdir(tmp_path) == ["net.model"]
    twin = {
        "file": lambda: fastbp.load(tmp_path / "net.model"),
        "pickle": lambda: pickle.loads(pickle.dumps(net)),
        "deepcopy": lambda: copy.deepcopy(net),
    }[way]()
    assert (repr(twin), twin.input_names) == (repr(net), net.input_names)
    assert np.array_equal(twin.predict(X), net.predict(X))
    for model in (net, twin):
        fastbp.train(model, X, y, max_iter=3)
    assert np.array_equal(twin.predict(X), net.predict(X))


def test_another_process_in_another_locale_gets_the_same_bits(saved):
    code = """
        import contextlib, locale, fastbp
        with contextlib.suppress(locale.Error):
            locale.setlocale(locale.LC_ALL, "de_DE.UTF-8")
        net = fastbp.load("model")
        net.save("again")
        print(net.predict([0.1, 0.2, 0.3])[0].hex())
    """
    printed = run_python(code, cwd=saved.parent).stdout.strip()
    assert printed == fastbp.load(saved).predict([0.1, 0.2, 0.3])[0].hex()
    with np.load(saved) as first, np.load(saved.parent / "again") as second:
        assert all(np.array_equal(first[name], second[name]) for name in first)


def test_the_released_format_still_opens():
    net = fastbp.load(ROOT / "tests" / "saved" / "network-1.npz")
    assert net.input_names == ("a", "b", "c")
    recorded = [4.864373542915478, 4.804831210707587]
    np.testing.assert_allclose(net.predict([1.0, 2.0, 3.0]), recorded, rtol=1e-12)


def test_every_truncation_and_changed_byte_is_refused_or_harmless(saved):
    whole, wanted = saved.read_bytes(), fastbp.load(saved)
    for place in range(0, len(whole), 3):
        saved.write_bytes(whole[:place])
        with pytest.raises(ValueError, match="not a model"):
            fastbp.load(saved)
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :])
        try:
            found = fastbp.load(saved)
        except ValueError:
            continue
        assert np.array_equal(found.weights, wanted.weights)
        assert found.scaling == wanted.scaling


def test_altered_and_newer_files(saved):
    with np.load(saved) as file:
        header, weights = json.loads(file["header"].tobytes()), file["array_0"]
    rewrite(saved, array_0=npy(weights + 1))
    with pytest.raises(ValueError, match="changed after saving"):
        fastbp.load(saved)
    rewrite(saved, header=npy(np.frombuffer(json.dumps(header | {"version": 3}).encode(), "u1")))
    with pytest.raises(ValueError, match=r"version 3.*upgrade"):
        fastbp.load(saved)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("code from the file ran",)


def test_foreign_files_run_no_code(saved, tmp_path):
    np.savez(tmp_path / "arrays.npz", weights=np.ones(3))
    (tmp_path / "pickle").write_bytes(pickle.dumps(Trap()))
    with np.load(saved) as file:
        np.savez_compressed(tmp_path / "packed.npz", **file)
    rewrite(saved, array_0=npy(np.array([Trap()])))
    for name in ("arrays.npz", "pickle", "packed.npz", "model"):
        with pytest.raises(ValueError, match="not a model"):
            fastbp.load(tmp_path / name)
    with pytest.raises(FileNotFoundError):
        fastbp.load(tmp_path / "absent")


def test_headers_that_claim_huge_arrays(saved):
    state = fastbp.load(saved).__getstate__()
    stream = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(stream, claim)
    rewrite(saved, array_0=stream.getvalue())
    with pytest.raises(ValueError, match="size that it claims"):
        fastbp.load(saved)
    _archive.write(saved, "network", state | {"sizes": [10**9, 10**9, 1]})
    with pytest.raises(ValueError, match="do not fit"):
        fastbp.load(saved)


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    before, net = saved.read_bytes(), Network([3, 1])
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            net.save(saved)
    net.weights[0] = np.inf
    with pytest.raises(ValueError, match="NaN or infinity"):
        net.save(saved)
    assert saved.read_bytes() == before
    assert os.listdir(saved.parent) == ["model"]


@posix
@pytest.mark.parametrize(("on_full", "code"), [("SIG_IGN", 1), ("SIG_DFL", -25)])
def test_a_full_disk_or_a_crash_leaves_the_old_file(saved, on_full, code):
    before = saved.read_bytes()
    script = f"""
        import resource, signal, fastbp, fastbp._archive
        net = fastbp.Network([100, 100, 1])
        signal.signal(signal.SIGXFSZ, signal.{on_full})
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        net.save("model")
    """
    assert run_python(script, cwd=saved.parent, check=False).returncode == code
    assert saved.read_bytes() == before


@posix
def test_saving_keeps_links_permissions_and_special_files(saved, tmp_path):
    net = random_problem([2, 1], 3)[0]
    saved.chmod(0o600)
    (tmp_path / "link").symlink_to(saved)
    net.save(tmp_path / "link")
    assert fastbp.load(saved).sizes == (2, 1)
    assert saved.stat().st_mode & 0o777 == 0o600
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "pipe", tmp_path, tmp_path / "absent" / "model"):
        with pytest.raises(OSError, match=r"regular file|does not exist"):
            net.save(path)
