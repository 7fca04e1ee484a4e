"""`fastbp.identify`."""

import math
import time
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .. import _scaling
from .._arguments import choice, number, whole_number
from .._blas import one_blas_thread
from .._core.runtime import count_threads
from .._types import Table
from ..training.options import read_options
from ..training.progress import Progress
from .narx import NARX, read_hidden
from .records import Columns, Record, read_records
from .scaling import pooled_moments
from .search.blocks import count_rows, cut_blocks
from .search.fitting import Candidate, Fitter
from .search.screening import Screen
from .search.search import Freedom, Search
from .search.structures import Structure, families
from .wiring import MOST_LAG, Lags, at_most, read_lags

#: The work of a search, in nanoseconds of one core: this for each square root of a measurement,
#: up to a limit. More finds slightly better models.
WORK_PER_ROOT = 4e8
MOST_WORK = 1e11
#: The share of `max_time` that the plan fills, since its work is only an estimate.
PLANNED_SHARE = 0.7
#: Measured rows, after the lags, below which there is nothing to choose by.
FEWEST_ROWS = 8
#: The lags of an automatic choice take at most this share of a typical experiment.
LAG_SHARE = 0.25
#: A series with no input is judged at the first of these horizons where a linear model has lost
#: this share of its variance. Beyond that, noise or chaos leaves every model with the mean.
SERIES_HORIZONS = (4, 8, 16, 32, 64)
LOST_SHARE = 0.2


def _is_auto(name: str, value: object) -> bool:
    return isinstance(value, str) and bool(choice(name, value, ["auto"]))


def _reach(records: Sequence[Record], max_lag: int) -> int:
    """The longest lag to try. The typical experiment is the one that holds the median row."""
    lengths = np.sort([len(record) for record in records])
    typical = lengths[np.searchsorted(np.cumsum(lengths), lengths.sum() / 2)]
    return max(1, min(max_lag, int(LAG_SHARE * typical)))


def _series_horizon(structure: Structure, records: Sequence[Record], fitter: Fitter) -> int | None:
    records = [record for record in records if len(record) > structure.warmup]
    linear = fitter.start(Candidate(structure, (), 0.0), records, 0).model
    return next((k for k in SERIES_HORIZONS if fitter.error(linear, records, k) > LOST_SHARE), None)


def _fingerprint(record: Record) -> tuple[int, int]:
    """Sorting by this keeps the order of the experiments from changing the result."""
    head = np.hstack([record.u[:256], record.y[:256]], dtype=np.float64)
    return len(record), zlib.crc32(np.nan_to_num(head).tobytes())


def identify(
    u: Table,
    y: Table,
    *,
    input_lags: str | Sequence[Any] = "auto",
    output_lags: str | Sequence[Any] = "auto",
    hidden: str | Sequence[int] = "auto",
    max_lag: int = 50,
    feedthrough: bool = True,
    max_time: float | None = None,
    progress: bool | str = "auto",
    threads: int | None = None,
    seed: int | None = 0,
) -> NARX:
    """Find a :class:`NARX` model of a dynamic system that holds up in free run.

    It tries lags, sizes and penalties from several starts, judges each in free run on held-out
    blocks, and trains the best on every row. A value that is given is obeyed, never searched.
    Ctrl-C is raised again, with the best model so far, or None, as the exception's ``model``.

    Parameters
    ----------
    u : array or frame of shape (n, n_inputs), a list of them, or None with no input
    y : array or frame of shape (n, n_outputs), or a list of them
        Time runs along the rows, and a list holds separate experiments. NaN in y is a missing
        measurement.
    input_lags, output_lags : "auto", list of int, or one such list for each column
    hidden : "auto" or list of int
        The automatic choice may be no hidden layer, for a linear system.
    max_lag : int
        The longest lag that is searched, and so the longest `warmup`.
    feedthrough : bool
        False keeps input lag 0 out of the search. Data from a control loop needs that, since there
        u[t] is computed from y[t].
    max_time : float, optional
        Seconds. Without it the work depends on the data's size alone, so the result repeats.
    progress, threads
        As for :func:`train`.
    seed : int or None
        For the starting weights. None draws fresh ones.

    Returns
    -------
    NARX
    """
    started = time.perf_counter()
    read_options({"progress": progress, "max_time": max_time, "seed": seed}, None)
    threads, max_lag = count_threads(threads), at_most("max_lag", max_lag, 1, MOST_LAG)
    if not isinstance(feedthrough, bool | np.bool_):
        raise TypeError(f"feedthrough must be True or False, not {feedthrough!r}.")
    layers = None
    if not _is_auto("hidden", hidden):
        layers = tuple(whole_number("Each of hidden", size, 1) for size in read_hidden(hidden))
    inputs, outputs = Columns(), Columns()
    records = read_records(u, y, None, inputs, outputs, 0)
    n_inputs, n_outputs = records[0].u.shape[1], records[0].y.shape[1]
    given: list[Lags | None] = [
        None if _is_auto(name, lags) else read_lags(name, lags, n_columns, least)
        for name, lags, n_columns, least in (
            ("input_lags", input_lags, n_inputs, 0),
            ("output_lags", output_lags, n_outputs, 1),
        )
    ]
    if not feedthrough and any(0 in own for own in given[0] or ()):
        raise ValueError("input_lags has lag 0, but feedthrough is False. Drop one of the two.")
    if longest := max((own[-1] for lags in given for own in lags or () if own), default=0):
        read_records(u, y, None, inputs, outputs, longest)
    records.sort(key=_fingerprint)

    reach = 1 if None not in given else _reach(records, max_lag)
    blocks = cut_blocks(records, max(reach, longest))
    if count_rows(blocks) < FEWEST_ROWS or len(blocks) < 2:
        raise ValueError(
            f"y is too short to choose a model: it needs {FEWEST_ROWS} measured rows after the "
            f"first {max(reach, longest)}, which the lags take. Rows are time steps."
        )
    budget = min(WORK_PER_ROOT * math.sqrt(count_rows(blocks) * n_outputs), MOST_WORK)
    moments = pooled_moments(records, "u"), pooled_moments(records, "y")
    fitter = Fitter(_scaling.standardise(*moments, n_outputs))
    if max_time not in (None, math.inf):
        seconds = number("max_time", max_time)
        fitter.deadline = started + seconds
        budget = max(1.0, min(budget, PLANNED_SHARE * seconds * threads * 1e9))

    freedom = Freedom(
        range(1 - feedthrough, reach + 1) if given[0] is None else None,
        range(1, reach + 1) if given[1] is None else None,
        layers,
    )

    def named(model: NARX) -> NARX:
        model._input_names, model._output_names = inputs.names, outputs.names
        return model

    with (
        one_blas_thread(),
        np.errstate(all="ignore"),
        Progress(progress, 100, "identify") as bar,
        ThreadPoolExecutor(threads) as pool,
    ):
        search = Search(records, blocks, fitter, freedom, budget, seed, pool, bar)
        try:
            proposed = families(Screen(records, fitter.scaling, 1 - feedthrough, reach), *given)
            if not proposed:
                raise ValueError("There are no lags, so the model has nothing to predict from.")
            if n_inputs == 0:
                fitter.horizon = _series_horizon(proposed[-1][-1], records, fitter)
            if fitter.deadline < math.inf:  # if there is time for only one, the ranked lags
                proposed.insert(0, proposed.pop())
            return named(search.run(proposed, threads))
        except BaseException as error:
            fitter.cancelled.set()
            pool.shutdown(cancel_futures=True)
            if isinstance(error, KeyboardInterrupt):
                error.model = search.best and named(search.best)  # type: ignore[attr-defined]
            raise
