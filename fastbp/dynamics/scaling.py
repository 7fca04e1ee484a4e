"""One scale for each column of u and y, which every lag of it shares."""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from .. import _scaling
from .._dataset import Dataset, Moments
from .._scaling import Scaling
from .._types import Array
from ..training.row_job import adapt_scaling
from .model import FeedbackModel
from .records import Record
from .wiring import Wiring


def pooled_moments(records: Sequence[Record], signal: str) -> Moments:
    """The statistics of "u" or "y" over every record."""
    tables = [getattr(record, signal) for record in records]
    if tables[0].shape[1] == 0:
        return Moments(*np.zeros((5, 0)))
    parts = [
        astuple(Dataset(table, table, record.weights).moments(table))
        for table, record in zip(tables, records, strict=True)
        if record.weights is None or record.weights.any()
    ]
    low, high, mean, deviation, weight = np.moveaxis(np.array(parts), 1, 0)
    total = weight.sum(axis=0)
    share, seen = weight / np.where(total > 0, total, 1), (weight > 0) | (total == 0)
    centre = (share * mean).sum(axis=0)
    spread = np.hypot.reduce(np.sqrt(share) * np.hypot(deviation, mean - centre), axis=0)
    lowest, highest = (
        low.min(0, where=seen, initial=np.inf),
        high.max(0, where=seen, initial=-np.inf),
    )
    return Moments(lowest, highest, centre, spread, total)


def for_taps(wiring: Wiring, columns: Scaling) -> Scaling:
    """The network's scaling, from that of the columns of u and y."""
    centred = columns.y_offset * (not wiring.n_units)  # an innovation has no offset
    offsets = np.concatenate([columns.x_offset, centred, np.zeros(wiring.n_units)])
    gains = np.concatenate([columns.x_gain, 1 / columns.y_scale, np.ones(wiring.n_units)])
    return Scaling(offsets[wiring.signals], gains[wiring.signals], *astuple(columns)[2:])


def column_scaling(model: FeedbackModel) -> Scaling:
    """The scaling of the columns of u and y, read from the network's."""
    wiring, network = model._wiring, model.network
    found = network.scaling or _scaling.identity(network.n_inputs, network.n_outputs)
    driven = wiring.signals < wiring.n_inputs
    offset, gain = np.zeros((2, wiring.n_inputs))
    offset[wiring.signals[driven]] = found.x_offset[driven]
    gain[wiring.signals[driven]] = found.x_gain[driven]
    return Scaling(offset, gain, found.y_offset, found.y_scale)


def _share_scales(model: FeedbackModel) -> None:
    """Give all lags of a column one scale, as the core needs, and keep the function."""
    network = model.network
    old, columns = network.scaling, column_scaling(model)
    if old is None or old == for_taps(model._wiring, columns):
        return
    gain = np.where(columns.x_gain == 0, 1, columns.x_gain)
    new = for_taps(model._wiring, Scaling(columns.x_offset, gain, old.y_offset, old.y_scale))
    weights = network.weights.astype(np.float64)
    biases = [bias for _, bias in network._layout.split(weights) if bias is not None]
    matrices = network._layout.input_matrices(weights)
    for matrix, bias in zip(matrices, (biases[0], biases[-1]), strict=False):
        bias += (new.x_offset - old.x_offset) * old.x_gain @ matrix
        matrix *= (old.x_gain / new.x_gain)[:, None]
    network.weights, network.scaling = weights, new


def adapt(model: FeedbackModel, records: Sequence[Record]) -> None:
    """Scale what has no scale yet, without changing a function that the user chose."""
    wiring, network = model._wiring, model.network
    if network._is_fresh():
        inputs, outputs = pooled_moments(records, "u"), pooled_moments(records, "y")
        network.scaling = for_taps(wiring, _scaling.standardise(inputs, outputs, wiring.n_outputs))
        return
    _share_scales(model)

    def of_taps() -> Moments:
        columns: Array = np.array(astuple(pooled_moments(records, "u")))
        return Moments(*np.pad(columns, [(0, 0), (0, len(wiring.heads))])[:, wiring.signals])

    adapt_scaling(network, of_taps, lambda: pooled_moments(records, "y"))
