"""Keeps the bypass stable.

Beyond the data the units saturate and the bypass is all that is left. If its poles are inside the
unit circle, a bounded input can only give a bounded output.
"""

import numpy as np

from ..._types import Array
from ...training.problem import Costs, Problem
from ..narx import NARX
from ..starting import contracted

#: Poles beyond this size are penalised. The units can supply the rest of a slower one.
SAFE_RADIUS = 0.996
#: A pole this far beyond it costs as much as the whole loss.
MARGIN = 0.002


def _feedback(model: NARX) -> tuple[Array, Array, Array]:
    """For each past output that the bypass reads: its weights' places, its column and its lag."""
    wiring = model._wiring
    fed = wiring.signals >= wiring.n_inputs
    places = model.network._layout.split(np.arange(len(model.weights)))[-1][0]
    return places[fed], wiring.signals[fed] - wiring.n_inputs, wiring.lags[fed]


def _poles(gains: Array, columns: Array, lags: Array) -> Array:
    n = gains.shape[1]
    companion = np.eye(n * lags.max(), k=-n)
    companion[:n, (lags - 1) * n + columns] = gains.T
    return np.linalg.eigvals(companion)


def radius(model: NARX) -> float:
    """The size of the bypass's largest pole; 0 if there is none."""
    places, columns, lags = _feedback(model)
    if not (model.network.bypass and len(lags)):
        return 0.0
    return float(np.abs(_poles(model.weights[places], columns, lags)).max())


def stabilise(model: NARX) -> None:
    if (found := radius(model)) > 1:
        model.weights = contracted(model, SAFE_RADIUS / found)


class Fenced(Problem):
    """A problem with one more residual for each pole of the bypass beyond the safe radius."""

    def __init__(self, problem: Problem, model: NARX, loss: float) -> None:
        for name in Problem.__annotations__:
            setattr(self, name, getattr(problem, name))
        self.problem, self.feedback = problem, _feedback(model)
        self.stiffness = (2 * loss) ** 0.5 / MARGIN

    def _residuals(self, weights: Array) -> tuple[Array, Array]:
        """The residuals, and their Jacobian.

        A pole z makes M(z) = I - sum of A[lag] / z ** lag singular. With w and v its null vectors,
        z moves by -(w dM v) / (w M'(z) v).
        """
        places, columns, lags = self.feedback
        gains, identity = weights[places].astype(np.float64), np.eye(self.n_outputs)
        poles = _poles(gains, columns, lags) if np.isfinite(gains).all() else np.empty(0)
        poles = poles[np.abs(poles) > SAFE_RADIUS]
        jacobian = np.zeros((len(poles), len(weights)))
        for row, pole in zip(jacobian, poles, strict=True):
            powers = pole ** -lags.astype(np.float64)
            left, _, right = np.linalg.svd(identity - (gains.T * powers) @ identity[columns])
            moves = np.outer(powers * right[-1].conj()[columns], left[:, -1].conj())
            row[places] = abs(pole) * (moves / (lags @ (moves * gains)).sum()).real
        return self.stiffness * (np.abs(poles) - SAFE_RADIUS), self.stiffness * jacobian

    def evaluate(
        self, weights: Array, output_weights: Array | None, with_gradient: bool
    ) -> tuple[Array, Array | None]:
        losses, gradient = self.problem.evaluate(weights, output_weights, with_gradient)
        residuals, jacobian = self._residuals(weights)
        losses[0] += residuals @ residuals / 2
        return losses, None if gradient is None else gradient + residuals @ jacobian

    def gram(self, weights: Array, output_weights: Array | None, out: Array) -> None:
        self.problem.gram(weights, output_weights, out)
        jacobian = self._residuals(weights)[1]
        out += jacobian.T @ jacobian

    def costs(self) -> Costs:
        return self.problem.costs()

    def observed_weights(self) -> Array:
        return self.problem.observed_weights()
