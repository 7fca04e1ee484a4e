"""The variance of a regression's predictions: noise, weights and the members' disagreement.

Variances are in the scaled problem's units. docs/fit.md gives the formula.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._network import Network
from .._types import Array

#: The share of a draw by which the weights move: small enough that the response is linear, large
#: enough that it is far above rounding.
NUDGE = 1e-4
#: The powers of the noise network's estimate of |residual| from which the variance is mixed.
NOISE_POWERS = (2, 4)


def model_variance(
    members: Sequence[Network], draws: Sequence[Array], X: Array, threads: int | None
) -> tuple[Array, Array]:
    """The members' scaled mean, and its variance from their weights and their disagreement.

    Each member has some `draws` from the Laplace approximation around its weights.
    """
    mean, disagreement, by_weights = np.zeros((3, len(X), members[0].n_outputs))
    for count, (member, steps) in enumerate(zip(members, draws, strict=True), 1):
        probe = _with_scaled_outputs(member)
        centre = probe.predict(X, threads=threads)
        change = centre - mean
        mean += change / count
        disagreement += change * (centre - mean)
        for step in steps:
            probe.weights = member.weights + NUDGE * step
            by_weights += ((probe.predict(X, threads=threads) - centre) / NUDGE) ** 2
    n_draws = sum(map(len, draws))
    return mean, by_weights / max(n_draws, 1) + disagreement / max(len(members) - 1, 1)


def _with_scaled_outputs(member: Network) -> Network:
    probe, n = member.copy(), member.n_outputs
    if probe.scaling is not None:
        probe.scaling = replace(probe.scaling, y_offset=np.zeros(n), y_scale=np.ones(n))
    return probe


def variance_terms(model: Array, log_size: Array | None) -> Array:
    """The terms (k, n, n_outputs) that the variance mixes: constant noise, model, varying noise."""
    varying = [] if log_size is None else [np.exp(power * log_size) for power in NOISE_POWERS]
    return np.array([np.ones_like(model), model, *varying])


@dataclass(frozen=True)
class Spread:
    """A calibrated variance for members that share one scaling."""

    draws: list[Array]
    #: The weight of each of `variance_terms` for each output.
    mixture: Array
    #: From the inputs and the scaled mean to the log of a residual's typical size.
    noise: Network | None = None
    #: The lowest and highest value of that on the training rows, for each output.
    noise_range: Array | None = None

    def deviation(self, members: Sequence[Network], X: Array, threads: int | None) -> Array:
        """In the user's units. Where it overflows, it is infinite."""
        with np.errstate(over="ignore", invalid="ignore"):
            mean, model = model_variance(members, self.draws, X, threads)
            log_size = None
            if self.noise is not None and self.noise_range is not None:
                inputs = np.hstack([X, np.nan_to_num(mean).clip(-1e30, 1e30)])
                log_size = self.noise.predict(inputs, threads=threads).clip(*self.noise_range)
            variance = np.einsum("kro,ko->ro", variance_terms(model, log_size), self.mixture)
            scaling = members[0].scaling
            scale = 1.0 if scaling is None else scaling.y_scale
            return np.sqrt(np.where(np.isnan(variance), np.inf, variance)) * scale

    def state(self) -> dict[str, Any]:
        return vars(self) | {"noise": None if self.noise is None else self.noise.__getstate__()}

    @classmethod
    def from_state(cls, state: dict[str, Any], members: Sequence[Network]) -> "Spread":
        n_inputs, n_outputs = members[0].n_inputs, members[0].n_outputs
        draws = [steps.astype(np.float64) for steps in state["draws"]]
        mixture = state["mixture"].astype(np.float64)
        fits = [steps.shape[1:] for steps in draws] == [net.weights.shape for net in members]
        noise, noise_range, n_terms = None, None, 2
        if state["noise"] is not None:
            noise = Network._from_state(state["noise"])
            noise_range = state["noise_range"].astype(np.float64)
            n_terms += len(NOISE_POWERS)
            fits &= (noise.n_inputs, noise.n_outputs) == (n_inputs + n_outputs, n_outputs)
            fits &= noise_range.shape == (2, n_outputs)
        if not fits or mixture.shape != (n_terms, n_outputs) or (mixture < 0).any():
            raise ValueError("its uncertainty does not fit its members")
        return cls(draws, mixture, noise, noise_range)
