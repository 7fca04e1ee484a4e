"""Random validation rows: stratified for classes, and never through a group."""

from dataclasses import replace

import numpy as np

from .._dataset import Dataset
from .._inputs import chunks
from .._types import Array

#: The most entries in an index. Longer data with no groups is split in runs of rows.
MOST_UNITS = 2**22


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
            totals = np.cumsum(sizes[members])
            chosen[members[: 1 + np.abs(totals[:-1] - fraction * totals[-1]).argmin()]] = True
    if classes is not None and len(sizes) > 1 and not chosen.any():
        return held_out(n_rows, fraction, random, groups)
    return chosen[units]


def classes_of(targets: Array, output: str) -> Array:
    """Each row's likeliest class or, with several labels, its rarest; 0 if it has none."""
    if output == "softmax":
        parts = [np.nan_to_num(chunk).argmax(axis=1) for _, chunk in chunks(targets)]
        return np.concatenate(parts)
    counts = sum((chunk > 0.5).sum(axis=0) for _, chunk in chunks(targets))
    rarity = 1 + np.argsort(np.argsort(-np.asarray(counts), kind="stable"))
    return np.concatenate([((chunk > 0.5) * rarity).max(axis=1) for _, chunk in chunks(targets)])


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


def _split_runs(
    data: Dataset, fraction: float, random: np.random.Generator, output: str
) -> tuple[Dataset, Dataset]:
    bits = (len(data) // (MOST_UNITS // 4)).bit_length()
    n_runs = -(-len(data) >> bits)
    classes = None if output == "linear" else classes_of(data.y[:: 1 << bits], output)
    mask = held_out(n_runs, fraction, random, classes=classes)
    kept, held = (np.flatnonzero(side).astype(np.int64) for side in (~mask, mask))
    return replace(data, index=kept, run_bits=bits), replace(data, index=held, run_bits=bits)
