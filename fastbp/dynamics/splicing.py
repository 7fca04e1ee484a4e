"""A long simulation, run as several stretches side by side.

Step by step, each output waits for the last and most of the processor is idle. But a stable model
forgets its start. So every stretch is first run from a guess, and then its beginning is run again
from the end of the stretch before. Where the two runs meet, the rest of the first one is right.
"""

from typing import TYPE_CHECKING

import numpy as np

from .._core import sequences
from .._types import Array
from .records import Record
from .scaling import bind_records, shares_scales

if TYPE_CHECKING:
    from .narx import NARX

#: Stretches at once, and their rows. Longer ones let slower models forget, but take more memory.
FEWEST_STRETCHES, MOST_STRETCHES = 8, 32
FEWEST_ROWS, WANTED_ROWS, MOST_ROWS = 256, 1024, 2048
#: The shares of a stretch that are run again, until the runs meet.
OVERLAPS = (1 / 8, 1 / 2, 1)
#: Runs have met when they agree in this share of their digits. Rounding keeps the last few apart.
DIGITS = 0.8


def splice(model: "NARX", u: Array, y: Array, first: int) -> int:
    """Continue the run in y from row `first`. Returns the row where it must go on step by step."""
    history = model.warmup
    fewest = max(FEWEST_ROWS, 16 * history)
    if len(y) - first < FEWEST_STRETCHES * fewest or fewest > MOST_ROWS or not shares_scales(model):
        return first
    centre = 0 if model.network.scaling is None else model.network.scaling.y_offset
    records = bind_records(model, [Record(u, y)], [y], 1.0)
    epsilon = float(np.finfo(model.dtype).eps)

    def run(starts: Array, length: int) -> None:
        table = np.column_stack([0 * starts, starts, np.full(len(starts), length)])
        sequences.simulate(records, model.weights, table.astype(np.int64), y)

    while (left := len(y) - first) >= FEWEST_STRETCHES * fewest:
        count = FEWEST_STRETCHES * max(1, left // (FEWEST_STRETCHES * max(WANTED_ROWS, fewest)))
        count = min(count, MOST_STRETCHES)
        length = min(left // count, MOST_ROWS)
        starts, before = first + length * np.arange(count), np.arange(-history, 0)
        y[starts[1:, None] + before] = y[first - history : first]
        run(starts, length)
        for share in OVERLAPS:
            overlap = int(share * (length - history))
            joints = starts[1:, None] + overlap + before
            guessed = y[joints]
            run(starts[1:], overlap)
            found = y[joints]
            allowed = epsilon**DIGITS * np.abs(found - centre).max(axis=(0, 1), initial=0)
            if (np.abs(found - guessed) <= allowed + 4 * np.spacing(np.abs(found))).all():
                break
        else:
            return first + length
        first += count * length
    return first
