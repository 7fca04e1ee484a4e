"""Unshuffled blocks of the records, dealt into folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..records import Record

#: One block in this many is held out.
FOLDS = 4
#: Up to this many rows, every fold is held out in turn: one alone would be too small to judge by.
MOST_CROSS_VALIDATED = 2560
#: More blocks spread each fold over more regimes; longer ones show more drift.
FEWEST_BLOCKS = 16
LONGEST_BLOCK = 1024


class Block(NamedTuple):
    record: int
    first: int
    stop: int


def count_rows(blocks: Sequence[Block]) -> int:
    return sum(block.stop - block.first for block in blocks)


def cut_blocks(records: Sequence[Record], first: int) -> list[Block]:
    """Blocks that each hold a measurement, from row `first` of every record on."""
    n_rows = sum(max(len(record) - first, 0) for record in records)
    length = min(n_rows / FEWEST_BLOCKS, LONGEST_BLOCK)
    blocks: list[Block] = []
    for number, record in enumerate(records):
        if (own := len(record) - first) > 0:
            count = min(max(1, round(own / length)), own)
            edges = (first + np.arange(count + 1) * own // count).tolist()
            blocks += map(Block, [number] * count, edges, edges[1:])
    return [b for b in blocks if not np.isnan(records[b.record].y[b.first : b.stop]).all()]


def _thinned(blocks: list[Block], n_rows: int) -> list[Block]:
    count = min(len(blocks), max(1, len(blocks) * n_rows // count_rows(blocks)))
    return [blocks[(2 * i + 1) * len(blocks) // (2 * count)] for i in range(count)]


def _joined(blocks: list[Block]) -> list[Block]:
    runs: list[Block] = []
    for block in blocks:
        if runs and (runs[-1].record, runs[-1].stop) == (block.record, block.first):
            block = block._replace(first=runs.pop().first)
        runs.append(block)
    return runs


@dataclass(frozen=True)
class Fold:
    """Blocks to train on and blocks to judge by, each run from the measurements before it."""

    records: Sequence[Record]
    kept: list[Block]
    held: list[Block]

    @property
    def n_rows(self) -> int:
        """The rows that training runs through."""
        return count_rows(self.kept)

    def thinned(self, n_rows: int) -> "Fold":
        """With evenly spaced blocks of about `n_rows` rows on each side, at most."""
        return replace(self, kept=_thinned(self.kept, n_rows), held=_thinned(self.held, n_rows))

    def sides(self, warmup: int) -> tuple[list[Record], list[Record]]:
        """The records for training, and those for judging."""
        kept, held = (
            [self.records[block.record].cut(block.first - warmup, block.stop) for block in side]
            for side in (_joined(self.kept), self.held)
        )
        return kept, held


class MaskedFold(Fold):
    """For blocks too short to show drift: both sides run through whole records, with weights."""

    @property
    def n_rows(self) -> int:
        return count_rows(self.kept + self.held)

    def sides(self, warmup: int) -> tuple[list[Record], list[Record]]:
        masks = [np.zeros(len(record)) for record in self.records]
        for block in self.held:
            masks[block.record][block.first : block.stop] = 1
        pairs = [pair for pair in zip(self.records, masks, strict=True) if len(pair[0]) > warmup]
        kept = [replace(record, weights=1 - mask) for record, mask in pairs]
        return kept, [replace(record, weights=mask) for record, mask in pairs if mask.any()]


def deal(records: Sequence[Record], blocks: list[Block]) -> list[Fold]:
    """Every fold of short records, or one of long ones."""
    short = count_rows(blocks) <= MOST_CROSS_VALIDATED
    return [
        (MaskedFold if short else Fold)(
            records, [b for i, b in enumerate(blocks) if i % FOLDS != fold], blocks[fold::FOLDS]
        )
        for fold in (range(min(FOLDS, len(blocks))) if short else [1])
    ]
