"""The variance of a regression's predictions: noise, weights and the members' disagreement.

Variances are in the scaled problem's units. docs/fit.md gives the formula.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from .._core import variance as passes
from .._core.rows import Rows
from .._network import Network
from .._types import Array

#: The powers of the noise network's estimate of |residual| from which the variance is mixed.
NOISE_POWERS = (2, 4)
#: The share of a draw by which `_squared_differences` moves the weights.
NUDGE = 1e-4


class Draws(NamedTuple):
    """Steps away from a member's weights, drawn from the Laplace approximation around them."""

    #: Of shape (count, n_weights); or, with `levels`, float64 steps of one output's weights in the
    #: last layer, which serve for every output.
    steps: Array
    #: For each output, the factor on the variance that those shared steps give.
    levels: Array | None = None


def model_variance(
    members: Sequence[Network], draws: Sequence[Draws | None], X: Array, threads: int | None
) -> tuple[Array, Array]:
    """The members' scaled mean, and its variance from their weights and their disagreement."""
    engines, rows = [net._engine for net in members], Rows(X)
    share = 1 / max(sum(len(each.steps) for each in draws if each), 1)
    last = [
        (each.steps, each.levels) if each and each.levels is not None else None for each in draws
    ]
    moments = passes.moments(engines, last, share, rows, threads)
    if moments is None:
        raise ValueError("X has values that overflow float64 once they are scaled.")
    mean, variance = moments
    single = []
    for net, each in zip(members, draws, strict=True):
        if each and each.steps.dtype == np.float32:
            single.append((net._engine, each.steps))
        elif each and each.levels is None:
            variance += share * _squared_differences(net, each.steps, X, threads)
    if single:
        variance += share * passes.squared_tangents(single, rows, threads)
    return mean, variance


def _squared_differences(net: Network, steps: Array, X: Array, threads: int | None) -> Array:
    """For the float64 draws in older files, which keep the intervals that they were saved with."""
    probe, n = net.copy(), net.n_outputs
    if probe.scaling is not None:
        probe.scaling = replace(probe.scaling, y_offset=np.zeros(n), y_scale=np.ones(n))
    centre, total = probe.predict(X, threads=threads), np.zeros((len(X), n))
    for step in steps:
        probe.weights = net.weights + NUDGE * step
        total += ((probe.predict(X, threads=threads) - centre) / NUDGE) ** 2
    return total


def variance_terms(model: Array, log_size: Array | None) -> list[Array]:
    """What the variance mixes with a constant noise: the model's variance, and varying noise."""
    varying = [] if log_size is None else [np.exp(power * log_size) for power in NOISE_POWERS]
    return [model, *varying]


@dataclass(frozen=True)
class Spread:
    """A calibrated variance for members that share the scaling of their outputs."""

    draws: list[Draws | None]
    #: For each output, the constant noise and then the weight of each of `variance_terms`.
    mixture: Array
    #: From the inputs and the scaled mean to the log of a residual's typical size.
    noise: Network | None = None
    #: The lowest and highest value of that on the training rows, for each output.
    noise_range: Array | None = None

    def normal(
        self, members: Sequence[Network], X: Array, threads: int | None
    ) -> tuple[Array, Array]:
        """The mean and the deviation, in the user's units. One that overflows is infinite."""
        with np.errstate(over="ignore", invalid="ignore"):
            mean, model = model_variance(members, self.draws, X, threads)
            variance, *varying = variance_terms(model, self._log_size(X, mean, threads))
            variance *= self.mixture[1]
            variance += self.mixture[0]
            for term, weight in zip(varying, self.mixture[2:], strict=True):
                term *= weight
                variance += term
            variance[np.isnan(variance)] = np.inf
            deviation = np.sqrt(variance, out=variance)
            if (scaling := members[0].scaling) is not None:
                deviation *= scaling.y_scale
                mean *= scaling.y_scale
                mean += scaling.y_offset
        return mean, deviation

    def _log_size(self, X: Array, mean: Array, threads: int | None) -> Array | None:
        if self.noise is None or self.noise_range is None:
            return None
        inputs = np.concatenate([X, np.fmax(np.fmin(mean, 1e30), -1e30)], axis=1)
        log_size = self.noise.predict(inputs, out=np.empty_like(mean), threads=threads)
        return log_size.clip(*self.noise_range, out=log_size)

    def state(self) -> dict[str, Any]:
        return vars(self) | {
            "draws": [each and each.steps for each in self.draws],
            "levels": [each and each.levels for each in self.draws],
            "noise": None if self.noise is None else self.noise.__getstate__(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], members: Sequence[Network]) -> "Spread":
        n_inputs, n_outputs = members[0].n_inputs, members[0].n_outputs
        steps, levels = state["draws"], state.get("levels", [None] * len(members))
        mixture = state["mixture"].astype(np.float64)
        fits = len(steps) == len(levels) == len(members)
        noise, noise_range, n_terms = None, None, 2
        if state["noise"] is not None:
            noise = Network._from_state(state["noise"])
            noise_range = state["noise_range"].astype(np.float64)
            n_terms += len(NOISE_POWERS)
            fits &= (noise.n_inputs, noise.n_outputs) == (n_inputs + n_outputs, n_outputs)
            fits &= noise_range.shape == (2, n_outputs)
        if not fits or mixture.shape != (n_terms, n_outputs) or (mixture < 0).any():
            raise ValueError("its uncertainty does not fit its members")
        return cls(list(map(_read_draws, members, steps, levels)), mixture, noise, noise_range)


def _read_draws(net: Network, steps: Array | None, levels: Array | None) -> Draws | None:
    if steps is None:
        return None
    if levels is None and steps.shape[1:] == net.weights.shape:
        return Draws(steps.astype(np.float32 if steps.dtype == np.float32 else np.float64, "C"))
    shapes = (net.sizes[-2] + 1,), (net.n_outputs,)
    if levels is None or (steps.shape[1:], levels.shape) != shapes or (levels < 0).any():
        raise ValueError("its uncertainty does not fit its members")
    return Draws(steps.astype(np.float64, order="C"), levels.astype(np.float64))
