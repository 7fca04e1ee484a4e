"""Cross-validation that never cuts through a group, nor through the copies of a row."""

from dataclasses import dataclass

import numpy as np

from .._dataset import Dataset
from .._types import Array
from ..training.split import classes_of, held_out
from .sample import Sample

N_FOLDS = 5
#: More held-out rows than this tell recipes apart no better, and are missed in training.
MOST_HELD = 20_000
#: Every trial keeps its held-out predictions, so many outputs get fewer rows, down to a tenth.
MOST_HELD_CELLS = 10 * MOST_HELD
#: With fewer distinct inputs than this, rows that share inputs are replicates of a designed
#: experiment. Holding out a whole level would test a harder task than the user's.
FEWEST_POINTS = 20


@dataclass(frozen=True)
class Fold:
    training: Dataset
    #: The numbers of the held-out rows in the sample.
    held: Array


def make_folds(sample: Sample, seed: int) -> list[Fold]:
    """Folds whose held-out rows do not overlap. A single row gives none."""
    data, random = sample.data, np.random.default_rng([seed, 1])
    units = sample.groups
    if units is None:
        replicated = sample.n_points < (FEWEST_POINTS if sample.classes is None else 2)
        units = np.arange(len(data)) if replicated or sample.has_levels else sample.points
    classes = None if sample.classes is None else classes_of(data.y, sample.output)
    most = np.clip(MOST_HELD_CELLS / sample.n_outputs, MOST_HELD / 10, MOST_HELD)
    share = min(1 / N_FOLDS, most / len(data))
    left = np.arange(len(data))
    parts: list[Array] = []
    while len(parts) < N_FOLDS and len(left):
        fraction, mask = share / (1 - share * len(parts)), np.zeros(len(left), bool)
        if fraction < 0.999:
            strata = None if classes is None else classes[left]
            mask = held_out(len(left), fraction, random, units[left], strata)
        mask = mask if mask.any() else ~mask
        parts.append(left[mask])
        left = left[~mask]
    if data.has_missing:
        parts = [_spare_outputs(data.y, held) for held in parts]
    return [_fold(sample, held) for held in parts if 0 < len(held) < len(data)]


def _spare_outputs(targets: Array, held: Array) -> Array:
    """Without the rows of an output that training would otherwise have no value for."""
    measured = ~np.isnan(targets)
    emptied = measured[held].sum(axis=0) == measured.sum(axis=0)
    return held[~measured[held][:, emptied].any(axis=1)]


def _fold(sample: Sample, held: Array) -> Fold:
    kept = np.ones(len(sample.data), bool)
    kept[held] = False
    if sample.groups is not None:
        # Groups can share a row. Its held-out copy is not scored, unless inputs are so few that
        # all of them recur.
        unseen = ~np.isin(sample.points[held], sample.points[kept])
        held = held[unseen] if unseen.any() else held
    return Fold(sample.data.select(np.flatnonzero(kept)), held)
