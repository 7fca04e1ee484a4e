"""One scale for each column of u and y, which every lag of it shares."""

from collections.abc import Sequence

import numpy as np

from .. import _scaling
from .._core.windows import Records
from .._dataset import Dataset, Moments, pool
from .._scaling import Scaling
from .._types import Array
from .model import FeedbackModel
from .records import Record
from .wiring import Wiring


def pooled_moments(records: Sequence[Record], signal: str) -> Moments:
    """The statistics of "u" or "y" over every record."""
    tables = [getattr(record, signal) for record in records]
    if tables[0].shape[1] == 0:
        return Moments(*np.zeros((5, 0)))
    parts = [
        Dataset(table, table, record.weights).moments(table)
        for table, record in zip(tables, records, strict=True)
        if record.weights is None or record.weights.any()
    ]
    return pool(parts)


def for_taps(wiring: Wiring, columns: Scaling) -> Scaling:
    """The network's scaling, from that of the columns of u and y."""
    centred = columns.y_offset * (not wiring.n_units)  # an innovation has no offset
    offsets = np.concatenate([columns.x_offset, centred, np.zeros(wiring.n_units)])
    gains = np.concatenate([columns.x_gain, 1 / columns.y_scale, np.ones(wiring.n_units)])
    return Scaling(
        offsets[wiring.signals], gains[wiring.signals], columns.y_offset, columns.y_scale
    )


def column_scaling(model: FeedbackModel) -> Scaling:
    """The scaling of the columns of u and y, read from the network's."""
    wiring, network = model._wiring, model.network
    found = network.scaling or _scaling.identity(network.n_inputs, network.n_outputs)
    driven = wiring.signals < wiring.n_inputs
    offset, gain = np.zeros((2, wiring.n_inputs))
    offset[wiring.signals[driven]] = found.x_offset[driven]
    gain[wiring.signals[driven]] = found.x_gain[driven]
    return Scaling(offset, gain, found.y_offset, found.y_scale)


def shares_scales(model: FeedbackModel) -> bool:
    """Whether all lags of a column have one scale, as they do unless the user set another."""
    found = model.network.scaling
    return found is None or found == for_taps(model._wiring, column_scaling(model))


def bind_records(
    model: FeedbackModel, records: Sequence[Record], starts: Sequence[Array], mean_weight: float
) -> Records:
    """The records as the core reads them. `starts` has each one's y with no gaps."""
    wiring, scaling = model._wiring, column_scaling(model)
    return Records(
        model.network._engine,
        [(r.u, r.y, start, r.weights) for r, start in zip(records, starts, strict=True)],
        wiring.signals,
        wiring.lags,
        wiring.n_units,
        model.warmup if wiring.n_units else 0,
        scaling.x_offset,
        scaling.x_gain,
        mean_weight,
    )
