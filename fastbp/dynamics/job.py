"""Makes a network with feedback and the user's records ready for the loop."""

from collections.abc import Sequence

import numpy as np

from .._blas import one_blas_thread
from .._core.runtime import count_threads
from .._dataset import read_dataset
from .._inputs import as_codes
from .._losses import Loss, choose_loss
from .._types import Table
from ..training.loop import Job
from ..training.options import Options
from ..training.problem import Problem
from ..training.rows import RowProblem
from ..training.split import held_out
from ..training.stopping import BLOW_UP
from . import scaling, starting
from .model import FeedbackModel
from .problem import NOTHING_MEASURED, SequenceProblem
from .records import Record, naming, read_records
from .regressors import regressor_blocks
from .windows import cut_windows

#: One step ahead is a plain regression while its matrix has at most this many cells. Beyond that,
#: windows of one row do the same more slowly, with no matrix.
MOST_REGRESSOR_CELLS = 2**23


def _split(
    records: list[Record], warmup: int, options: Options
) -> tuple[list[Record], list[Record]]:
    """Training and validation records: whole groups of experiments, or else the end of each."""
    if options.groups is not None:
        with naming("groups, whose rows are the experiments"):
            groups = as_codes(options.groups, "groups", len(records))[1]
        random = np.random.default_rng(options.seed or 0)
        mask = held_out(len(records), options.fraction, random, groups)
        if not mask.any():
            raise ValueError("There is only one group, so none can be held out for validation.")
        sides = [[records[i] for i in np.flatnonzero(side)] for side in (~mask, mask)]
        return sides[0], sides[1]
    kept, held = [], []
    for record in records:
        n_rows = len(record) - warmup
        cut = len(record) - min(max(1, round(options.fraction * n_rows)), n_rows - 1)
        kept.append(record.cut(0, cut))
        if cut < len(record):
            held.append(record.cut(cut - warmup, len(record)))
    if not held:
        raise ValueError(
            "There is only one row to predict, so none can be held out for validation."
        )
    return kept, held


def one_step_problem(
    model: FeedbackModel, records: Sequence[Record], loss: Loss, threads: int
) -> Problem | None:
    """The regression on measured regressors; None if there is none, or it is not the best way."""
    n_rows = sum(len(record) - model.warmup for record in records)
    if model._wiring.n_units or n_rows * model.network.n_inputs > MOST_REGRESSOR_CELLS:
        return None
    blocks = zip(*regressor_blocks(model._wiring, records, model.warmup), strict=True)
    X, y, weights = map(np.concatenate, blocks)
    # Windows can bridge the gaps that spoil most histories, or every history of a measured row.
    if 2 * len(X) < n_rows or np.isnan(y[weights > 0]).all():
        return None
    data = read_dataset(X, y, None if records[0].weights is None else weights)
    return RowProblem(model.network, data, loss, threads)


def sequence_job(
    model: FeedbackModel, u: Table, y: Table, options: Options, *, resumed: bool
) -> Job:
    loss, threads = choose_loss(options.loss, "linear"), count_threads(options.threads)
    inputs, outputs = model._columns()
    records = read_records(u, y, options.sample_weight, inputs, outputs, model.warmup)
    held = None
    if options.fraction:
        records, held = _split(records, model.warmup, options)
    elif options.validation_pair:
        with naming("validation"):
            held = read_records(*options.validation_pair, None, inputs, outputs, model.warmup)
    check_measured(records, model.warmup)
    frozen = options.frozen_mask(len(model.weights))

    with one_blas_thread(), np.errstate(all="ignore"):
        fresh = model.network._is_fresh()
        starting.adapt_scales(model, records, frozen)
        if fresh and not model._wiring.n_units:
            starting.start_linear(model, records, frozen, noisy=not options.method.descends)
        model._input_names, model._output_names = inputs.names, outputs.names
        problem = one_step_problem(model, records, loss, threads) if options.horizon == 1 else None
        if problem is None:
            windows = cut_windows(model, records, options.horizon)
            problem = SequenceProblem(model, records, windows, loss, threads)
            if not resumed and (fresh or options.max_iter):
                spread = scaling.pooled_moments(records, "y").deviation / problem.output_scale
                starting.calm(model, problem, frozen, BLOW_UP * max(float(spread @ spread), 1.0))
    validation = None
    if held is not None:
        with naming("validation"):
            validation = SequenceProblem(model, held, cut_windows(model, held, None), loss, threads)
    network = model.network
    signature = [len(each) for each in records], model.regressors, network._layout, network.scaling
    return Job(model.weights, problem, validation, signature)


def check_measured(records: Sequence[Record], warmup: int) -> None:
    """Refuse records with nothing to learn, before they give the model its scaling."""
    for record in records:
        used = True if record.weights is None else record.weights[warmup:, None] > 0
        if np.any(~np.isnan(record.y[warmup:]) & used if record.has_missing else used):
            return
    raise ValueError(NOTHING_MEASURED)
