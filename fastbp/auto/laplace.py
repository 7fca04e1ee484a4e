"""Draws from the Laplace approximation of the posterior around a regression's weights."""

import math

import numpy as np

from .._core.cholesky import Cholesky
from .._dataset import Dataset
from .._types import Array
from ..training.problem import Problem
from .recipe import Recipe, Trained, rows_of

#: Larger networks have only their last layer drawn, since the work grows with the weights cubed.
MOST_WEIGHTS = 1000
#: The curvature comes from a sample of at most this many rows.
MOST_ROWS = 8192
#: The prior stays above this share of the largest curvature, or float64 could not factorise.
SMALLEST_RIDGE = 1e-12


def draw_weights(
    trained: Trained, data: Dataset, noise: Array, count: int, seed: int, threads: int
) -> Array:
    """Steps (count, n_weights) away from the weights. `noise` is each output's scaled variance."""
    net, n = trained.net, data.total_weight
    normal = np.random.default_rng(seed).standard_normal((count, len(net.weights)))
    if math.isinf(trained.prior.l2):
        normal[:, : -net.n_outputs] = 0
        normal[:, -net.n_outputs :] *= np.sqrt(noise / n)
        return normal
    problem = rows_of(net, data, Recipe(()), threads)
    decay = trained.prior.l2 / n
    if len(net.weights) <= MOST_WEIGHTS:
        steps = _all_layers(problem.sample(MOST_ROWS, (seed,)), net.weights, decay, noise, normal)
    else:
        few = max(64, min(MOST_ROWS // 4, 2**22 // (net.n_outputs * sum(net.sizes[1:]))))
        features = problem.sample(few, (seed,)).factors(net.weights, None)[-1][0]
        steps = _last_layer(features, decay, noise, normal)
    # A constant input's weights are undetermined, but its gain is zero, so they do no harm.
    return steps / np.sqrt(n)


def _all_layers(rows: Problem, weights: Array, decay: float, noise: Array, normal: Array) -> Array:
    n = len(weights)
    noise = np.maximum(noise, 1e-6 * noise.max())
    common = float(np.exp(np.log(noise).mean()))
    curvature, factor = np.zeros((n, n)), Cholesky(n)
    rows.gram(weights, common / noise, curvature)
    ridge = max(decay, SMALLEST_RIDGE * curvature.diagonal().max())
    if not factor.factor(curvature, np.full(n, ridge), rows.threads):
        return np.zeros_like(normal)
    return np.sqrt(common) * normal @ factor.whiten(np.eye(n), rows.threads).T


def _last_layer(features: Array, decay: float, noise: Array, normal: Array) -> Array:
    """Each output is a linear model of the same features, the last of which is 1."""
    _, lengths, axes = np.linalg.svd(features / np.sqrt(len(features)), full_matrices=False)
    ridge = max(decay, SMALLEST_RIDGE * lengths[0] ** 2)
    size = features.shape[1] * len(noise)
    block = normal[:, -size:].reshape(len(normal), -1, len(noise))
    shrink = (lengths**2 + ridge) ** -0.5 - ridge**-0.5
    block = block * ridge**-0.5 + axes.T @ (shrink[:, None] * (axes @ block))
    steps = np.zeros_like(normal)
    steps[:, -size:] = (block * np.sqrt(noise)).reshape(len(normal), -1)
    return steps
