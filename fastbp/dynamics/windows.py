"""Cuts records into windows: stretches that are each run from a measured start."""

from collections.abc import Sequence

import numpy as np

from .._types import Array
from .model import FeedbackModel
from .records import Record

#: A free run restarts from measurements after at most this many rows. Longer windows see slower
#: drifts; shorter ones fill the lanes sooner and take less memory.
FREE_RUN_ROWS = 2048
#: Rows that a window may run on through gaps. After that, the next starts from interpolated ones.
LONGEST_WAIT = 256
#: A recurrent layer learns to find its state only at the starts of windows. So its free run is cut
#: into this many, as long as each stays this many times its warmup.
OBSERVER_WINDOWS = 32
OBSERVER_WARMUPS = 16


def free_run_rows(model: FeedbackModel, records: Sequence[Record]) -> int:
    """The longest window of a free run."""
    most = max(FREE_RUN_ROWS, OBSERVER_WARMUPS * model.warmup)
    if not model._wiring.n_units:
        return most
    share = sum(map(len, records)) // OBSERVER_WINDOWS
    return min(max(share, OBSERVER_WARMUPS * model.warmup), most)


def _cuts(model: FeedbackModel, record: Record, length: int, even: bool, offset: int) -> Array:
    n_rows = len(record) - model.warmup
    if even:
        count = -(-n_rows // length)
        cuts = model.warmup + np.arange(count) * n_rows // count
    else:
        cuts = model.warmup + np.arange(-offset, n_rows, length).clip(0)
    if record.has_missing and len(starts := model._starts(record)):
        # A cut waits for a fully measured history, or for the record's end.
        waited = np.append(starts, len(record))[np.searchsorted(starts, cuts)]
        moved = np.unique(np.where(waited <= cuts + max(length, LONGEST_WAIT), waited, cuts))
        return moved[moved < len(record)] if moved[0] < len(record) else cuts
    return cuts


def cut_windows(
    model: FeedbackModel, records: Sequence[Record], horizon: int | None, covers: int = 1
) -> Array:
    """Rows of (record, first row, length), longest first, that hold every row after the warmup.

    With a horizon, they may hold each row `covers` times, from starts that are staggered.
    """
    longest = max(map(len, records))
    length = free_run_rows(model, records) if horizon is None else min(horizon, longest)
    tables = []
    for number, record in enumerate(records):
        for cover in range(covers):
            cuts = _cuts(model, record, length, horizon is None, cover * length // covers)
            lengths = np.diff(cuts, append=len(record))
            tables.append(np.column_stack([np.full(len(cuts), number), cuts, lengths]))
    table = np.concatenate(tables, dtype=np.int64)
    return table[np.argsort(-table[:, 2], kind="stable")]


def bridged(record: Record, fallback: Array) -> Array:
    """y with its gaps interpolated, for the windows that find no fully measured history."""
    if not record.has_missing:
        return record.y
    filled = record.y.astype(np.float64)
    for column, level in zip(filled.T, fallback, strict=True):
        known, gaps = np.flatnonzero(~np.isnan(column)), np.flatnonzero(np.isnan(column))
        column[gaps] = np.interp(gaps, known, column[known]) if len(known) else level
    return filled
