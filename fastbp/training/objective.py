"""What a method minimises: a problem's loss with its penalty, over the weights that may move."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._core.vectors import dot, moved, penalise, total
from .._types import Array
from .problem import Problem

ROUGH_ROWS = 1024


@dataclass(frozen=True)
class Prior:
    """The penalty, and the weight of each output's loss. Only the evidence changes them."""

    l2: float = 0.0
    output_weights: Array | None = None


@dataclass(slots=True)
class Point:
    """Weights with what is known there. Neither it nor its arrays are ever changed."""

    weights: Array
    #: The plain loss, without the prior.
    loss: float
    #: The objective.
    value: float
    prior: Prior
    #: The plain loss of each output; None where `loss` is only an estimate.
    losses: Array | None = None
    slope: Array | None = None

    @property
    def gradient(self) -> Array:
        """Of the objective, in float64, and zero for frozen weights."""
        assert self.slope is not None
        return self.slope


class Objective:
    def __init__(self, problem: Problem, prior: Prior, frozen: Array | None) -> None:
        self.problem = problem
        #: A mask of the weights that may move; None for all.
        self.trainable = None if frozen is None or not frozen.any() else ~frozen
        self.penalised = problem.penalised if frozen is None else problem.penalised & ~frozen
        self.set_prior(prior)

    def set_prior(self, prior: Prior) -> None:
        self.prior = prior
        #: The penalty's curvature for one penalised weight.
        self.decay = prior.l2 / self.problem.total_weight
        vars(self).pop("ridge", None)
        self._update_vectors: dict[np.dtype[Any], tuple[Array, Array]] = {}

    @cached_property
    def ridge(self) -> Array:
        """The penalty's curvature for each weight."""
        return self.decay * self.penalised

    @cached_property
    def free_biases(self) -> Array:
        biases = ~self.problem.penalised
        return biases if self.trainable is None else biases & self.trainable

    def penalty(self, weights: Array, gradient: Array | None = None) -> float:
        """Also adds its slope to `gradient`."""
        return penalise(weights, self.ridge, gradient) if self.decay else 0.0

    def update_vectors(self, dtype: np.dtype[Any]) -> tuple[Array, Array]:
        """The ridge, and 1 for each weight that may move, as the mini-batch updates read them."""
        if dtype not in self._update_vectors:
            mask = np.ones(len(self.ridge), bool) if self.trainable is None else self.trainable
            self._update_vectors[dtype] = self.ridge.astype(dtype), mask.astype(dtype)
        return self._update_vectors[dtype]

    def at(self, weights: Array, *, with_gradient: bool = True) -> Point:
        output_weights = self.prior.output_weights
        losses, gradient = self.problem.evaluate(weights, output_weights, with_gradient)
        loss = value = total(losses)
        if output_weights is not None:
            losses = losses / output_weights
            loss = total(losses)
        value += self.penalty(weights, gradient)
        if gradient is not None and self.trainable is not None:
            gradient[~self.trainable] = 0
        return Point(weights, loss, value, self.prior, losses, gradient)

    def roughly_at(self, weights: Array) -> Point:
        """From a fixed sample of long data: a whole pass would cost a third of an epoch."""
        rows = self.problem.sample(ROUGH_ROWS, (0,))
        if rows is self.problem:
            return self.at(weights, with_gradient=False)
        loss = float(rows.evaluate(weights, None, False)[0].sum())
        return Point(weights, loss, loss + self.penalty(weights), self.prior)

    def moved(self, point: Point, direction: Array, length: float = 1.0) -> Point | None:
        """The point a step away; None if the step is lost in the rounding of the weights."""
        weights = moved(point.weights, direction, length)
        return None if weights is None else self.at(weights)


def epsilon(point: Point) -> float:
    """Of the weights' dtype."""
    return 2.0**-23 if point.weights.itemsize == 4 else 2.0**-52


def rounding(point: Point) -> float:
    """Differences in the objective below this cannot be told from rounding.

    Residuals of size sqrt(2 loss) each carry the rounding of an output of size about one.
    """
    return epsilon(point) * (4 * abs(point.value) + abs(point.value) ** 0.5)


def gain_ratio(point: Point, trial: Point, predicted: float) -> float:
    """A step's decrease over the predicted one: positive for a step to accept.

    Where rounding hides the decrease, a step that lowers the gradient counts as a full gain.
    """
    steepness = dot(trial.gradient, trial.gradient)
    if not (math.isfinite(trial.value + steepness) and predicted > 0):
        return 0.0
    decrease, noise = point.value - trial.value, rounding(point)
    if predicted > noise or decrease < -noise:
        return decrease / predicted
    return float(steepness < dot(point.gradient, point.gradient))
