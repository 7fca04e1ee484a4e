"""The Levenberg-Marquardt loop of the hand-written peers, with Nielsen's damping rule."""

from collections.abc import Callable
from typing import Any

INITIAL_DAMPING = 1e-3
MAX_DAMPING = 1e12


def minimise(
    weights: Any,
    linearise: Callable[[Any], tuple[Any, Any, Any]],
    try_step: Callable[[Any, Any, Any, float], tuple[Any, Any, Any]],
    iterations: int,
) -> tuple[Any, int]:
    """Return the weights after `iterations` accepted steps, or fewer if stalled, and how many.

    ``linearise(weights)`` gives the loss, the gradient and the matrix.
    ``try_step(weights, gradient, matrix, damping)`` gives the trial's weights, its loss (NaN if
    the factorisation failed) and the reduction that the model predicted.
    """
    damping = INITIAL_DAMPING
    for done in range(iterations):
        loss, gradient, matrix = linearise(weights)
        growth = 2.0
        while True:
            trial, trial_loss, predicted = try_step(weights, gradient, matrix, damping)
            reduction = float(loss) - float(trial_loss)
            if reduction > 0:
                break
            damping, growth = damping * growth, 2 * growth
            if damping > MAX_DAMPING:
                return weights, done
        gain_ratio = reduction / float(predicted)
        damping *= max(1 / 3, 1 - (2 * gain_ratio - 1) ** 3)
        weights = trial
    return weights, iterations
