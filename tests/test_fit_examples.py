"""The examples around `fit` run, and show what they claim."""

import runpy

import numpy as np
import pytest
from helpers import ROOT
from matplotlib import pyplot


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield lambda name: runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    pyplot.close("all")


def test_intervals(run):
    model = run("intervals")["model"]
    assert model.predict_std([9.0]) > 2 * model.predict_std([1.0])
    assert np.array_equal(model.extrapolates([3, 6.25, 11]), [False, True, True])


def test_units_and_restarts(run):
    found = run("units_and_restarts")
    assert found["by_size"][-1] < 1e-3 * found["by_size"][0]
    assert found["by_start"][-1] > 5 * found["by_start"][0]
