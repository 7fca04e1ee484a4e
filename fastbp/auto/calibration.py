"""Fits variances and probabilities to what happened on held-out rows."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .._dataset import Dataset
from .._network import Network
from .._types import Array
from ..training import loop
from ..training.options import read_options
from ..training.row_job import dataset_job
from ..training.split import held_out
from ..uncertainty.normal import half_width
from ..uncertainty.spread import Spread, variance_terms
from .scoring import SMALLEST_ERROR

#: The model's own variance keeps at least this share of the total, or its full size if that is
#: less. Held-out rows lie among the training rows, so they cannot show that it is not needed.
LEAST_MODEL_SHARE = 0.1
#: The constant term keeps this share of the typical squared residual, against overconfidence.
LEAST_NOISE_SHARE = 0.05
MIXING_ROUNDS = 60
#: The intervals whose coverage is checked. Heavy tails make the likeliest variance too small.
LEVEL = 0.95
#: The noise may vary with the input if that gains this many standard errors of log-likelihood.
NOISE_MARGIN = 1.5
#: The noise network: the fewest and most rows, its units, its iterations, the most weights for LM.
NOISE_ROWS = 60, 8192
NOISE_UNITS, NOISE_ITERATIONS, NOISE_WEIGHTS = 6, 25, 400
#: The factors on the logits among which the held-out rows choose.
SHARPNESS = np.geomspace(1 / 8, 4, 31)


@dataclass(frozen=True)
class HeldOut:
    """What the folds' networks predicted, in scaled units. All but X are (n, n_outputs)."""

    X: Array
    mean: Array
    model_variance: Array
    residuals: Array
    #: Each column sums to 1, or to 0 if that output was never seen.
    weights: Array
    #: A code for each row. Rows with the same code must not be parted.
    units: Array


def _terms(held: HeldOut, log_size: Array | None) -> Array:
    """Of shape (k, n, n_outputs); the first is the constant noise."""
    return np.array([np.ones_like(held.mean), *variance_terms(held.model_variance, log_size)])


def _mix(terms: Array, held: HeldOut) -> Array:
    """The most likely weights of the terms, by the multiplicative updates of Itakura-Saito NMF."""
    squares, weights = held.residuals**2 + SMALLEST_ERROR, held.weights
    seen = weights.any(axis=0)
    weights = np.where(seen, weights, 1 / len(weights))
    squares = np.where(seen, squares, 1.0)
    total = (weights * squares).sum(axis=0)
    sizes = np.maximum((weights * terms).sum(axis=1), 1e-100)
    least = np.zeros_like(sizes)
    least[0] = LEAST_NOISE_SHARE * (weights * np.sqrt(squares)).sum(axis=0) ** 2
    least[1] = np.minimum(1, LEAST_MODEL_SHARE * total / sizes[1])
    mixture = total / sizes / len(terms)
    # With the outputs first and the rows last, each sum is a small product of matrices.
    columns = np.ascontiguousarray(terms.transpose(2, 0, 1))
    shares, least = mixture.T[:, None], least.T[:, None]
    sides = np.ascontiguousarray(np.array([weights * squares, weights]).transpose(2, 0, 1))
    for _ in range(MIXING_ROUNDS):
        variance = shares @ columns
        weighted = sides / variance
        weighted[:, :1] /= variance
        sums = weighted @ columns.transpose(0, 2, 1)
        shares = np.maximum(shares * sums[:, :1] / np.maximum(sums[:, 1:], 1e-300), least)
    return shares[:, 0].T


def _widened(terms: Array, mixture: Array, held: HeldOut) -> Array:
    """The mixture, scaled up where its 95% intervals hold fewer of the held-out rows than that."""
    ratios = held.residuals**2 / np.einsum("kro,ko->ro", terms, mixture)
    order = np.argsort(ratios, axis=0)
    covered = np.cumsum(np.take_along_axis(held.weights, order, axis=0), axis=0)
    place = np.take_along_axis(order, (covered >= LEVEL).argmax(axis=0)[None], axis=0)
    needed = np.take_along_axis(ratios, place, axis=0)[0] / half_width(LEVEL) ** 2
    # With few rows the variance is itself uncertain: widen it as Student's t would.
    inverse_rows = (held.weights**2).sum(axis=0)
    return mixture * np.maximum(needed, (1 + 1.2 * inverse_rows + 3 * inverse_rows**2) ** 2)


def _surprise(terms: Array, mixture: Array, held: HeldOut) -> Array:
    """Each cell's share of the negative log-likelihood."""
    variance = np.einsum("kro,ko->ro", terms, mixture)
    return held.weights * (np.log(variance) + held.residuals**2 / variance) / 2


def calibrate_spread(held: HeldOut, out_of_time: Callable[[], bool], seed: int) -> Spread:
    """The variance for members whose draws are still to come."""
    terms = _terms(held, None)
    even = _mix(terms, held)
    plain = Spread([], _widened(terms, even, held))
    n_rows = len(held.X)
    half = held_out(n_rows, 0.5, np.random.default_rng(seed), held.units)
    if min(half.sum(), (~half).sum()) < NOISE_ROWS[0] / 2 or out_of_time():
        return plain

    # The offset keeps residuals near zero, whose logarithm is mere noise, from ruling the fit.
    sizes = np.abs(held.residuals)
    typical = (held.weights * sizes).sum(axis=0) + SMALLEST_ERROR**0.5
    targets = np.where(held.weights > 0, np.log(sizes / typical + 0.3), np.nan)
    for side in (half, ~half, np.ones(n_rows, bool)):
        # An output that some noise network would never see keeps a constant noise.
        targets[:, np.isnan(targets[side][: NOISE_ROWS[1]]).all(axis=0)] = 0
    inputs = np.hstack([held.X, held.mean])
    weights = held.weights.max(axis=1)
    data = Dataset(inputs, targets, weights / weights.mean(), has_missing=not held.weights.all())
    log_size = np.empty_like(targets)
    for side in (half, ~half):
        net = _noise_network(data, np.flatnonzero(side), out_of_time, seed)
        log_size[~side] = net.predict(inputs[~side], threads=1).clip(
            *_usual_range(net.predict(inputs[side], threads=1))
        )
    varying = _terms(held, log_size)
    mixture = _mix(varying, held)
    gains = _surprise(terms, even, held) - _surprise(varying, mixture, held)
    varies = gains.mean(axis=0) > NOISE_MARGIN * gains.std(axis=0) / np.sqrt(n_rows)
    varies &= gains.sum(axis=0) > 2 / n_rows
    if not varies.any():
        return plain
    net = _noise_network(data, np.arange(n_rows), out_of_time, seed)
    if out_of_time():
        return plain
    mixture = _widened(varying, mixture, held)
    mixture[:, ~varies] = 0
    mixture[: len(terms), ~varies] = plain.mixture[:, ~varies]
    return Spread([], mixture, net, _usual_range(net.predict(inputs, threads=1)))


def _usual_range(values: Array) -> Array:
    return np.quantile(values, [0.01, 0.99], axis=0)


def _noise_network(
    data: Dataset, rows: Array, out_of_time: Callable[[], bool], seed: int
) -> Network:
    net = Network([data.X.shape[1], NOISE_UNITS, data.y.shape[1]], seed=seed)
    arguments = {"max_iter": NOISE_ITERATIONS, "l2": "evidence", "progress": False, "threads": 1}
    if len(net.weights) > NOISE_WEIGHTS:
        arguments |= {"method": "lbfgs", "l2": 30.0}
    options = read_options(arguments | {"callback": lambda _: out_of_time()}, None)
    job = dataset_job(net, data.select(rows[: NOISE_ROWS[1]]), None, options)
    loop.minimise(job, options, None, time.perf_counter())
    return net


def calibrate_sharpness(
    outputs: Sequence[Array], shares: Sequence[float], targets: Array, weights: Array, output: str
) -> float:
    """The factor on every member's logits that gives their mean the best held-out log-loss."""
    if output == "logistic":
        outputs = [np.stack([p, 1 - p], axis=-1) for p in outputs]
        targets, weights = np.stack([targets, 1 - targets], axis=-1), weights[..., None]
    logits = [np.log(np.maximum(p, 1e-16) / p.max(axis=-1, keepdims=True)) for p in outputs]
    # As Platt does, doubt each label a little, or rows without an error would ask for certainty.
    doubt = 1 / (len(targets) + 2)
    targets = weights * (targets * (1 - doubt) + doubt / targets.shape[-1])

    def log_loss(factor: float) -> float:
        mean = np.zeros(targets.shape)
        for share, logit in zip(shares, logits, strict=True):
            odds = np.exp(factor * logit)
            mean += share * odds / odds.sum(axis=-1, keepdims=True)
        return -float((targets * np.log(mean + doubt**2 / 100)).sum())

    coarse = min(range(1, len(SHARPNESS), 3), key=lambda place: log_loss(float(SHARPNESS[place])))
    return float(min(SHARPNESS[coarse - 1 : coarse + 3].tolist(), key=log_loss))
