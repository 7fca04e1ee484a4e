"""A NARX network's inputs as a matrix of measured values, for one step ahead."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._inputs import CHUNK_CELLS
from .._types import Array
from .records import Record
from .wiring import Wiring

#: Cells of regressors built at once. More take fewer calls; fewer stay in the cache.
BLOCK_CELLS = CHUNK_CELLS // 8


def regressor_blocks(
    wiring: Wiring, records: Sequence[Record], warmup: int
) -> Iterator[tuple[Array, Array, Array]]:
    """Blocks of (regressors, targets, weights), without the rows whose history has a gap."""
    step = max(256, BLOCK_CELLS // len(wiring.taps))
    for record in records:
        columns = [*record.u.T, *record.y.T]
        for first in range(warmup, len(record), step):
            stop = min(first + step, len(record))
            X = np.empty((stop - first, len(wiring.taps)), order="F")
            for i, (signal, lag) in enumerate(zip(wiring.signals, wiring.lags, strict=True)):
                X[:, i] = columns[signal][first - lag : stop - lag]
            y = record.y[first:stop]
            weights = np.ones(len(X)) if record.weights is None else record.weights[first:stop]
            if record.has_missing:
                whole = ~np.isnan(X).any(axis=1)
                X, y, weights = X[whole], y[whole], weights[whole]
            yield X, y, weights
