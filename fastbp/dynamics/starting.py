"""The scaling and the starting weights from which a free run can be trained."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .. import _scaling
from .._dataset import Moments
from .._scaling import Scaling
from .._types import Array
from ..training.problem import Problem
from ..training.row_job import adapt_scaling
from .model import FeedbackModel
from .records import Record
from .regressors import regressor_blocks
from .scaling import column_scaling, for_taps, pooled_moments, shares_scales
from .windows import bridged

#: Added to the mean squares of the scaled regressors, so that repeated ones can be solved.
RIDGE = 1e-10
#: Silent units are a saddle. Jitter hides the way out of it, unless they start this much louder.
NOISY_GAIN = 6.0
#: The factors by which `calm` tries to pull in every pole.
CONTRACTIONS = (1 - 0.5 ** np.arange(12.0)).tolist()


def _share_scales(model: FeedbackModel) -> None:
    """Give all lags of a column one scale, as the core needs, and keep the function."""
    network = model.network
    old, columns = network.scaling, column_scaling(model)
    if old is None or shares_scales(model):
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


def adapt_scales(model: FeedbackModel, records: Sequence[Record], frozen: Array | None) -> None:
    """Scale what has no scale yet, without changing a function that the user chose."""
    wiring, network = model._wiring, model.network
    if network._is_fresh():
        inputs, outputs = pooled_moments(records, "u"), pooled_moments(records, "y")
        network.scaling = for_taps(wiring, _scaling.standardise(inputs, outputs, wiring.n_outputs))
        return
    _share_scales(model)

    def of_taps() -> Moments:
        columns = pooled_moments(records, "u")
        padded = np.pad(columns.table(), [(0, 0), (0, len(wiring.heads))])
        return replace(Moments(*padded[:, wiring.signals]), rounding=columns.rounding)

    adapt_scaling(network, of_taps, lambda: pooled_moments(records, "y"), frozen)


def start_linear(
    model: FeedbackModel, records: Sequence[Record], frozen: Array | None, *, noisy: bool = False
) -> None:
    """Make a scaled NARX network the least-squares ARX model, with units that add little yet.

    `noisy` is for methods whose steps jitter.
    """
    network, scaling = model.network, model.network.scaling
    assert scaling is not None
    n = network.n_inputs + 1
    products = np.zeros((n + model.n_outputs,) * 2)
    filled = [Record(each.u, bridged(each, scaling.y_offset), each.weights) for each in records]
    for source in (records, filled):
        for X, y, row_weights in regressor_blocks(model._wiring, source, model.warmup):
            inputs = (X - scaling.x_offset) * scaling.x_gain
            rows = np.column_stack([inputs, np.ones(len(X)), y - scaling.y_offset])
            rows[:, n:] /= scaling.y_scale
            rows *= np.sqrt(row_weights, dtype=np.float64)[:, None]
            if np.isnan(y).any():
                rows = rows[~np.isnan(y).any(axis=1)]
            products += rows.T @ rows
        if products[n - 1, n - 1] >= 2 * n or not any(each.has_missing for each in records):
            break
    products /= products[n - 1, n - 1] or 1
    solution = np.linalg.solve(products[:n, :n] + RIDGE * np.eye(n), products[:n, n:])
    unexplained = np.diagonal(products[n:, n:] - products[n:, :n] @ solution)

    weights = network.weights.copy()
    layers = network._layout.split(weights)
    matrix, bias = layers[len(network.sizes) - 2]
    assert bias is not None
    matrix *= np.sqrt(unexplained.clip(RIDGE, 1)) * (NOISY_GAIN if noisy else 1)
    layers[-1][0][:], bias[:] = solution[:-1], solution[-1]
    np.copyto(network.weights, weights, where=True if frozen is None else ~frozen)


def contracted(model: FeedbackModel, factor: float) -> Array:
    """The weights with those of feedback at lag l scaled by ``factor ** l``.

    That multiplies every pole of a linear model by `factor`.
    """
    wiring, weights = model._wiring, model.weights.copy()
    lags = np.where(wiring.signals >= wiring.n_inputs, wiring.lags, 0)
    for matrix in model.network._layout.input_matrices(weights):
        matrix *= (factor**lags)[:, None]
    return weights


def calm(model: FeedbackModel, problem: Problem, frozen: Array | None, worst: float) -> float:
    """If the loss is above `worst`, weaken the feedback to where it does best. Returns the loss."""

    def loss_at(weights: Array) -> float:
        return float(problem.evaluate(weights, None, False)[0].sum())

    if (loss := loss_at(model.weights)) <= worst:
        return loss
    trials = [contracted(model, factor) for factor in (1.0, *CONTRACTIONS)]
    if frozen is not None:
        trials = [np.where(frozen, model.weights, trial) for trial in trials]
    model.weights = min(trials, key=loss_at)
    return loss_at(model.weights)
