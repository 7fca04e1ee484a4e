"""Draws from the Laplace approximation of the posterior around a regression's weights."""

import math

import numpy as np

from .._core.cholesky import Cholesky
from .._core.variance import features
from .._dataset import Dataset
from .._types import Array
from ..training.problem import Problem, sample_positions
from ..uncertainty.spread import Draws
from .recipe import Recipe, Trained, rows_of

#: Larger networks have only their last layer drawn, since the work grows with the weights cubed.
MOST_WEIGHTS = 1000
#: The curvature comes from a sample of at most this many rows; the last layer's from a quarter as
#: many, and from fewer still where its inputs would fill more than this many cells.
MOST_ROWS, MOST_CELLS = 8192, 2**22
#: The prior stays above this share of the largest curvature, or float64 could not factorise.
SMALLEST_RIDGE = 1e-12


def draw_weights(
    trained: Trained, data: Dataset, noise: Array, count: int, seed: int, threads: int
) -> Draws | None:
    """`noise` is each output's scaled variance. None if the curvature is not finite."""
    net, n, random = trained.net, data.total_weight, np.random.default_rng(seed)
    decay, width = trained.prior.l2 / n, net.sizes[-2] + 1
    if math.isinf(decay):
        only_bias = np.arange(width) == width - 1
        return Draws(random.standard_normal((count, 1)) * only_bias, noise / n)
    # A constant input's weights are undetermined, but its gain is zero, so they do no harm.
    if len(net.weights) <= MOST_WEIGHTS:
        rows = rows_of(net, data, Recipe(()), threads).sample(MOST_ROWS, (seed,))
        normal = random.standard_normal((count, len(net.weights))) / np.sqrt(n)
        steps = _all_layers(rows, net.weights, decay, noise, normal)
        return None if steps is None else Draws(steps.astype(np.float32))
    few = min(len(data), max(64, min(MOST_ROWS // 4, MOST_CELLS // width)))
    inputs = data.X[data.locate(sample_positions(len(data), few, (seed,)))]
    design = features(net._engine, inputs, threads) / np.sqrt(few)
    steps = _last_layer(design, decay, random.standard_normal((count, width + few)), threads)
    return None if steps is None else Draws(steps, noise / n)


def _draw(curvature: Array, decay: float, normal: Array, threads: int) -> Array | None:
    """With U'U the precision, inverse(U) makes standard normal rows into draws."""
    n, factor = len(curvature), Cholesky(len(curvature))
    ridge = max(decay, SMALLEST_RIDGE * curvature.diagonal().max())
    if not factor.factor(curvature, np.full(n, ridge), threads):
        return None
    return np.array([factor.solve(row, half=True) for row in normal])


def _all_layers(
    rows: Problem, weights: Array, decay: float, noise: Array, normal: Array
) -> Array | None:
    noise = np.maximum(noise, 1e-6 * noise.max())
    common = float(np.exp(np.log(noise).mean()))
    curvature = np.zeros((len(weights), len(weights)))
    rows.gram(weights, common / noise, curvature)
    return _draw(curvature, decay, np.sqrt(common) * normal, rows.threads)


def _last_layer(design: Array, decay: float, normal: Array, threads: int) -> Array | None:
    """Each output is a linear model of the same `design` F, so the precision is F'F + decay.

    With more columns than rows, a draw u from the prior and e of the noise give one as
    u - F' inverse(F F' + decay) (F u + e) (Bhattacharya, Chakraborty and Mallick 2016).
    """
    n_rows, width = design.shape
    decay = max(decay, SMALLEST_RIDGE * float(np.vdot(design, design)))
    if width <= n_rows:
        return _draw(design.T @ design, decay, normal[:, :width], threads)
    factor, prior = Cholesky(n_rows), normal[:, :width] / np.sqrt(decay)
    if not factor.factor(design @ design.T, np.full(n_rows, decay), threads):
        return None
    misfits = prior @ design.T + normal[:, width:]
    return prior - np.array([factor.solve(row) for row in misfits]) @ design
