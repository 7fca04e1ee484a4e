"""Bayesian regularisation: MacKay's re-estimation of the penalty and the noise.

docs/levenberg-marquardt.md derives the formulas.
"""

import math
from dataclasses import dataclass

import numpy as np

from .._types import Array
from .objective import Objective, Point, Prior
from .solvers.base import Solver

#: Strong enough to smooth away sharp starting units, weak enough to let the data be learnt.
FIRST_L2 = 0.3
#: The most that one re-estimate changes the penalty or an output's weight. The estimates hold at a
#: minimum; far from one they would shrink every weight to zero.
MOST_CHANGE = 3.0
#: Biases have a wide fixed prior, of this precision, which keeps the posterior proper.
BIAS_PRECISION = 0.1
#: Priors stay above this share of the largest curvature, or float64 could not factorise.
SMALLEST_RIDGE = 1e-13
#: The noise variance stays above this, in scaled units, so noise-free data stays finite.
SMALLEST_VARIANCE = 1e-24


@dataclass(frozen=True)
class Estimate:
    """What the Laplace approximation says at one point."""

    effective_weights: float
    #: Each output's noise deviation in the user's units; None under the cross-entropy.
    noise: Array | None
    log_evidence: float
    #: The prior that the re-estimation formulas ask for.
    wanted: Prior


def _variances(objective: Objective, point: Point, effective: float) -> Array:
    problem = objective.problem
    assert point.losses is not None
    observed = problem.observed_weights()
    freedom = np.maximum(observed * (1 - effective / observed.sum()), 1e-3 * observed)
    squares = 2 * problem.total_weight * point.losses
    variances = np.divide(squares, freedom, out=np.ones(len(observed)), where=observed > 0)
    return np.maximum(variances, SMALLEST_VARIANCE)


def estimate(objective: Objective, point: Point, solver: Solver) -> Estimate | None:
    """The estimates at `point`, from the solver's curvature. None if it cannot be factorised."""
    problem, prior = objective.problem, point.prior
    n = problem.total_weight
    # The objective is the negative log posterior times variance / n.
    variance = 1.0
    if problem.has_noise:
        variance = max(2 * n * point.value / problem.observed_weights().sum(), SMALLEST_VARIANCE)
    floor = SMALLEST_RIDGE * solver.largest_diagonal
    ridge, bias_ridge = max(objective.decay, floor), max(BIAS_PRECISION * variance / n, floor)
    posterior = solver.posterior(ridge, bias_ridge)
    if posterior is None:
        return None

    log_evidence = -n * point.value / variance - posterior.log_occam
    biases = point.weights[objective.free_biases].astype(np.float64)
    log_evidence -= 0.5 * BIAS_PRECISION * float(biases @ biases)
    shrunk = point.weights[objective.penalised].astype(np.float64)
    weight_variance = float(shrunk @ shrunk) / max(posterior.effective_penalised, 1e-12)
    noise, output_weights, common = None, None, 1.0
    if problem.has_noise:
        observed = problem.observed_weights()
        used = variance / (1.0 if prior.output_weights is None else prior.output_weights)
        log_evidence -= 0.5 * observed @ np.log(2 * np.pi * used * problem.output_scale**2)
        variances = _variances(objective, point, posterior.effective)
        noise = np.sqrt(variances) * problem.output_scale
        # Outputs a million times more precise than the noisiest would drown it in rounding.
        variances = np.maximum(variances, 1e-6 * variances[observed > 0].max())
        common = math.exp(np.average(np.log(variances), weights=observed))
        output_weights = common / variances if problem.n_outputs > 1 else None
    l2 = common / weight_variance if weight_variance > 0 else prior.l2
    # Beyond the upper bound every weight is zero already.
    l2 = min(max(l2, floor * n), 1e6 * n * solver.largest_diagonal)
    return Estimate(posterior.effective, noise, float(log_evidence), Prior(l2, output_weights))


def approach(prior: Prior, wanted: Prior) -> Prior:
    """One limited move towards the wanted prior."""
    l2 = min(max(wanted.l2, prior.l2 / MOST_CHANGE), prior.l2 * MOST_CHANGE)
    if wanted.output_weights is None:
        return Prior(l2)
    old = 1.0 if prior.output_weights is None else prior.output_weights
    return Prior(l2, np.clip(wanted.output_weights, old / MOST_CHANGE, old * MOST_CHANGE))
