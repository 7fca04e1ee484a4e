"""`load` on damaged files of every kind, under caps on memory and time.

A checksum stops nearly all damage to the bytes, so the tree is also changed and then saved
properly, as a hostile writer would. FASTBP_FUZZ_ROUNDS lengthens the run.
"""

import contextlib
import copy
import os
import random
import sys

import numpy as np
import pytest
from helpers import ROOT, SANITIZED, run_python

import fastbp
from fastbp import _archive

ROUNDS = int(os.environ.get("FASTBP_FUZZ_ROUNDS", "400"))
ODD_VALUES = [
    *[None, True, 0, 1, -1, 2, 10**6, 2**31, 2**63, 10**30, 0.5, -1e300, "", "tanh", "x" * 999],
    *[[], [[]], [0], [-1], [10**9], [[10**9]], [1, 1], ["a"], [None], {}, {"a": 1}],
    *[
        np.zeros(0),
        np.ones(()),
        np.zeros(3),
        np.full((2, 2), -1e300),
        np.arange(5),
        np.ones(2, bool),
    ],
]


def places(tree):
    """Every container in the tree, with each of its keys."""
    keys = tree if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ()
    for key in keys:
        yield tree, key
        yield from places(tree[key])


def mutate(state, chance):
    container, key = chance.choice(list(places(state)))
    old, move = container[key], chance.random()
    if move < 0.1:
        del container[key]
    elif move < 0.5 and isinstance(old, np.ndarray) and old.ndim:
        container[key] = chance.choice([old[1:], -1.0 * old, 0 * old, old.T, old[None], old != 0])
    elif move < 0.3 and isinstance(old, list):
        container[key] = chance.choice([old * 2, old[1:], old[::-1]])
    else:
        container[key] = copy.deepcopy(chance.choice(ODD_VALUES))


def use(model):
    """A model that loads must be whole enough to run."""
    assert str(model)
    if hasattr(model, "simulate"):
        rows = model.warmup + 3
        u = np.zeros((rows, model.n_inputs)) if model.n_inputs else None
        model.simulate(
            u, np.zeros((rows - 3, model.n_outputs)), steps=None if model.n_inputs else 3
        )
    else:
        model.predict(np.zeros((5, model.n_inputs)))
        if isinstance(model, fastbp.Ensemble):
            with contextlib.suppress(ValueError):
                model.predict_interval(np.zeros((5, model.n_inputs)))


def fuzz(path):
    chance, refused = random.Random(0), 0
    with open(path, "rb") as file:
        kind, state = _archive.read(file)
        file.seek(0)
        whole = file.read()
    for _ in range(ROUNDS):
        changed, data = copy.deepcopy(state), bytearray(whole)
        mutate(changed, chance)
        _archive.write("tree", kind, changed)
        first = chance.randrange(len(data))
        data[first : first + chance.randrange(9)] = chance.randbytes(chance.randrange(9))
        with open("bytes", "wb") as file:
            file.write(data)
        for name in ("tree", "bytes"):
            try:
                model = fastbp.load(name)
            except ValueError:
                refused += 1
            else:
                use(model)
    return refused


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests" / "saved").glob("*.npz")), ids=lambda p: p.name
)
def test_damaged_files_are_refused_or_usable(tmp_path, path):
    code = f"""
        import resource, test_fuzz
        resource.setrlimit(resource.RLIMIT_CPU, ({30 + ROUNDS // 10},) * 2)
        if not {SANITIZED}:
            resource.setrlimit(resource.RLIMIT_DATA, (2**29,) * 2)
        print(test_fuzz.fuzz({str(path)!r}))
    """
    assert int(run_python(code, cwd=tmp_path, OPENBLAS_NUM_THREADS="1").stdout) > ROUNDS
