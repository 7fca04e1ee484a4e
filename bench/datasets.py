"""The public data sets in ``FASTBP_DATA``, and their standard splits.

The folder is not part of the project. A test that loads from it skips where it is absent.
"""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.typing import NDArray

DEFAULT_FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data"

# Each set's subfolder, and how many of its last columns are targets.
LAYOUT = {
    "concrete": ("regression", 1),
    "energy": ("regression", 2),
    "kin8nm": ("regression", 1),
    "naval": ("regression", 2),
    "power-plant": ("regression", 1),
    "yacht": ("regression", 1),
    "sarcos": ("regression", 7),
    "cancer1": ("classification", 2),
    "thyroid1": ("classification", 3),
    "soybean1": ("classification", 19),
    "pendigits": ("classification", 1),
    "silverbox": ("dynamics", 1),
    "cascaded-tanks": ("dynamics", 1),
    "daisy-cstr": ("dynamics", 2),
    "sunspots-yearly": ("dynamics", 1),
    "Longley": ("nist", 1),
    "Norris": ("nist", 1),
    "Rat42": ("nist", 1),
}
INDEX_COLUMNS = {"sunspots-yearly": 1}
# The rows where the training, validation and test parts start, and where the test part ends.
PUBLISHED_BOUNDS = {
    "cancer1": (0, 350, 525, 699),
    "thyroid1": (0, 3600, 5400, 7200),
    "soybean1": (0, 342, 513, 683),
    "pendigits": (0, 7494, 7494, 10992),
    "silverbox": (40650, 105712, 105712, 127400),
    "cascaded-tanks": (0, 1024, 1024, 2048),
}


class Data(NamedTuple):
    """Inputs (n, n_in) and targets (n, n_out), in their original units."""

    X: NDArray[np.float64]
    y: NDArray[np.float64]

    def take(self, rows: slice | NDArray[np.integer]) -> "Data":
        """Select rows."""
        return Data(self.X[rows], self.y[rows])


class Split(NamedTuple):
    """The parts of a data set. `validation` is None where the split has none."""

    train: Data
    validation: Data | None
    test: Data


def _find(*parts: str) -> Path:
    path = Path(os.environ.get("FASTBP_DATA", DEFAULT_FOLDER), *parts)
    if not path.exists():
        pytest.skip(f"{path} is missing. Set FASTBP_DATA to the folder of data sets.")
    return path


def load(name: str) -> Data:
    """Read every row of the set `name`, a key of `LAYOUT`."""
    subfolder, n_targets = LAYOUT[name]
    table = np.loadtxt(_find(subfolder, f"{name}.csv"), delimiter=",", skiprows=1)
    first_input = INDEX_COLUMNS.get(name, 0)
    return Data(table[:, first_input:-n_targets].copy(), table[:, -n_targets:].copy())


def published_split(name: str) -> Split:
    """Cut a classification or dynamics set at its published rows."""
    data = load(name)
    start, validation, test, end = PUBLISHED_BOUNDS[name]
    held_out = data.take(slice(validation, test)) if validation < test else None
    return Split(data.take(slice(start, validation)), held_out, data.take(slice(test, end)))


def regression_splits(name: str, count: int = 20) -> list[Split]:
    """Return the first `count` splits of Hernández-Lobato and Adams (2015).

    Their benchmark scores the first target only.
    """
    data = load(name)
    random = np.random.RandomState(1)
    cut = round(0.9 * len(data.X))
    orders = [random.permutation(len(data.X)) for _ in range(count)]
    return [Split(data.take(order[:cut]), None, data.take(order[cut:])) for order in orders]


def certified(name: str) -> Any:
    """Return NIST's certified values for Longley, Norris or Rat42."""
    return json.loads(_find("nist", "certified.json").read_text())[name]
