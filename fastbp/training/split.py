"""Random validation rows: stratified for classes, and never through a group."""

from dataclasses import replace

import numpy as np

from .._dataset import Dataset
from .._inputs import CHUNK_CELLS, chunks
from .._types import Array

#: The most entries in an index. Longer data with no groups is split in runs of rows.
MOST_UNITS = 2**22


def _pick(sizes: Array, target: float) -> Array:
    """Some but not all of the groups, from the first on, with about `target` rows together."""
    usable = np.flatnonzero(sizes <= max(1.5 * target, sizes.min()))[: len(sizes) - 1]
    totals = np.cumsum(sizes[usable])
    return usable[: 1 + np.abs(totals - target).argmin()]


def held_out(
    n_rows: int,
    fraction: float,
    random: np.random.Generator,
    groups: Array | None = None,
    classes: Array | None = None,
) -> Array:
    """A mask of about `fraction` of the rows. Groups and classes are integer codes.

    Each group counts as the rarest class in it. A class in two or more groups is on both sides;
    a class in only one stays in training.
    """
    units = np.arange(n_rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(units)
    strata = np.zeros(len(sizes), np.int64)
    if classes is not None:
        commonest_first = np.argsort(-np.bincount(classes), kind="stable")
        np.maximum.at(strata, units, np.argsort(commonest_first)[classes])
    order = random.permutation(len(sizes))
    order = order[np.argsort(strata[order], kind="stable")]
    chosen = np.zeros(len(sizes), bool)
    for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        if len(members) > 1:
            chosen[members[_pick(sizes[members], fraction * sizes[members].sum())]] = True
    if classes is not None and len(sizes) > 1 and not chosen.any():
        return held_out(n_rows, fraction, random, groups)
    return chosen[units]


def classes_of(targets: Array, output: str) -> Array:
    """Each row's likeliest class or, with several labels, its rarest; 0 if it has none."""
    if output == "softmax":
        parts = [np.nan_to_num(chunk).argmax(axis=1) for _, chunk in chunks(targets)]
        return np.concatenate(parts)
    return _rarest_in_runs(targets, output, 0)


def split_rows(
    data: Dataset, fraction: float, seed: int, groups: Array | None, output: str
) -> tuple[Dataset, Dataset]:
    """Training and validation rows. `groups` has a code for each row of the arrays."""
    random = np.random.default_rng(seed)
    if len(data) > MOST_UNITS and groups is None and data.index is None:
        return _split_runs(data, fraction, random, output)
    rows = slice(None) if data.index is None else data.index
    mask = held_out(
        len(data),
        fraction,
        random,
        None if groups is None else groups[rows],
        None if output == "linear" else classes_of(data.y, output)[rows],
    )
    if not mask.any():
        unit = "row" if groups is None else "group"
        raise ValueError(f"There is only one {unit}, so none can be held out for validation.")
    return data.select(np.flatnonzero(~mask)), data.select(np.flatnonzero(mask))


def _rarest_in_runs(targets: Array, output: str, bits: int) -> Array:
    """For each run of rows, the rank of the rarest class or label in it; 0 if it has none."""
    threshold = 0.5 if output == "logistic" else 1 / targets.shape[1]
    counts = sum((chunk > threshold).sum(axis=0) for _, chunk in chunks(targets))
    rarity = 1 + np.argsort(np.argsort(-np.asarray(counts), kind="stable"))
    step, ranks = max(1, CHUNK_CELLS // targets.shape[1] >> bits) << bits, []
    for first in range(0, len(targets), step):
        rows = ((targets[first : first + step] > threshold) * rarity).max(axis=1)
        ranks.append(np.maximum.reduceat(rows, np.arange(0, len(rows), 1 << bits)))
    return np.concatenate(ranks)


def _split_runs(
    data: Dataset, fraction: float, random: np.random.Generator, output: str
) -> tuple[Dataset, Dataset]:
    bits = (len(data) // (MOST_UNITS // 4)).bit_length()
    n_runs = -(-len(data) >> bits)
    classes = None if output == "linear" else _rarest_in_runs(data.y, output, bits)
    mask = held_out(n_runs, fraction, random, classes=classes)
    kept, held = (np.flatnonzero(side).astype(np.int64) for side in (~mask, mask))
    return replace(data, index=kept, run_bits=bits), replace(data, index=held, run_bits=bits)
