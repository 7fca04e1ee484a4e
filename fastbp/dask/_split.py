"""Validation rows over many chunks: stratified for classes, and never through a group."""

from dataclasses import dataclass

import numpy as np
from distributed import Client, Future

from .._types import Array
from ..training import split
from ._chunks import Chunk


@dataclass(frozen=True)
class _Units:
    """What the client chooses among: a chunk's rows, or its distinct groups and classes."""

    classes: Array
    #: The distinct labels, and each unit's place among them.
    groups: tuple[Array, Array] | None


def _codes(chunk: Chunk, output: str) -> tuple[Array, Array | None]:
    """The class and the group of each row in use."""
    data = chunk.unsplit
    rows = slice(None) if data.index is None else data.index
    plain = output == "linear"
    classes = np.zeros(len(data), np.int8) if plain else split.classes_of(data.y, output)[rows]
    return classes, None if chunk.groups is None else chunk.groups[1][rows]


def _units(chunk: Chunk, output: str, by_row: bool) -> _Units:
    classes, groups = _codes(chunk, output)
    if chunk.groups is None or groups is None:
        return _Units(classes, None)
    if not by_row:
        count = int(classes.max()) + 1
        groups, classes = np.divmod(np.unique(groups * count + classes), count)
    return _Units(classes, (chunk.groups[0], groups))


def _halves(chunk: Chunk, mask: Array) -> Chunk:
    """`mask` marks the chunk's held-out groups if it has any, and else its held-out rows."""
    data = chunk.unsplit
    if (groups := _codes(chunk, "linear")[1]) is not None:
        mask = mask[groups]
    kept, held = (data.select(np.flatnonzero(m)) if m.any() else None for m in (~mask, mask))
    return Chunk((kept, held))


def _own_halves(chunk: Chunk, fraction: float, seed: tuple[int, int], output: str) -> Chunk:
    classes, random = _codes(chunk, output)[0], np.random.default_rng(seed)
    return _halves(chunk, split.held_out(len(classes), fraction, random, classes=classes))


def split_chunks(
    client: Client,
    chunks: list[Future],
    n_rows: int,
    fraction: float,
    seed: int,
    output: str,
    grouped: bool,
) -> list[Future]:
    """Each chunk, with its rows on two sides.

    Up to `split.MOST_UNITS` rows, the client picks the rows that one machine would. With more, it
    sees only the groups, or each chunk splits itself if there are none.
    """
    by_row = n_rows <= split.MOST_UNITS
    if not (by_row or grouped):
        return [
            client.submit(_own_halves, chunk, fraction, (seed, k), output, pure=False)
            for k, chunk in enumerate(chunks)
        ]
    units = client.gather(client.map(_units, chunks, output=output, by_row=by_row, pure=False))
    classes = np.concatenate([part.classes for part in units])
    groups = None
    if grouped:
        labels = np.concatenate([part.groups[0][part.groups[1]] for part in units])
        groups = np.unique(labels, return_inverse=True)[1]
    random = np.random.default_rng(seed)
    strata = None if output == "linear" else classes
    chosen = split.held_out(len(classes), fraction, random, groups, strata)
    masks = np.split(chosen, np.cumsum([len(part.classes) for part in units])[:-1])
    for k, part in enumerate(units if grouped else ()):
        masks[k] = np.isin(np.arange(len(part.groups[0])), part.groups[1][masks[k]])
    return [
        client.submit(_halves, chunk, mask, pure=False)
        for chunk, mask in zip(chunks, masks, strict=True)
    ]
