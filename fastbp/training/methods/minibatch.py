"""Stochastic gradient descent and Adam. One iteration is one epoch."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ..._arguments import number, whole_number
from ..._core.epoch import Updater
from ..._core.vectors import aligned_copy, aligned_zeros, norm
from ..._types import Array
from ..objective import Objective, Point
from .base import Method, Stepper

#: SGD's default rate, and the curvature up to which it leaves room for noise and later growth.
USUAL_RATE, USUAL_CURVATURE = 0.01, 40.0
CURVATURE_ROWS, POWER_ITERATIONS = 256, 5


class _MiniBatch(Method):
    batch_size: int | None
    decay: float
    shuffle: bool

    descends: ClassVar[bool] = False
    recovers: ClassVar[bool] = False
    patience: ClassVar[int] = 50
    tol: ClassVar[float] = 1e-4

    def __post_init__(self) -> None:
        if self.batch_size is not None:
            object.__setattr__(self, "batch_size", whole_number("batch_size", self.batch_size, 1))
        number("decay", self.decay)


@dataclass(frozen=True)
class SGD(_MiniBatch):
    """Backpropagation with momentum: ``v = momentum * v + gradient; weights -= rate * v``.

    Parameters
    ----------
    learning_rate : float, optional
        By default 0.01; less where the curvature at the start would make that unstable, and for
        batches under 32 rows, whose gradients are noisier.
    momentum : float
    batch_size : int or None
        1 is online learning; None is the full batch.
    decay : float
        The rate in epoch k, from 0, is ``learning_rate / (1 + decay * k)``.
    shuffle : bool
        Take the rows in a new random order each epoch.
    """

    learning_rate: float | None = None
    momentum: float = 0.9
    batch_size: int | None = 32
    decay: float = 0.0
    shuffle: bool = True

    name: ClassVar[str] = "sgd"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.learning_rate is not None:
            number("learning_rate", self.learning_rate, positive=True)
        number("momentum", self.momentum, below=1)

    def stepper(self, seed: int) -> Stepper:
        return _Stepper(
            self, seed, self.learning_rate, decays=[self.momentum] if self.momentum else []
        )


@dataclass(frozen=True)
class Adam(_MiniBatch):
    """Adam (Kingma and Ba 2015). `l2` is part of the gradient, not a separate weight decay.

    Parameters
    ----------
    learning_rate : float
    batch_size, decay, shuffle
        As for :class:`SGD`.
    beta1, beta2 : float
        The decays of the running mean and the running square of the gradient.
    epsilon : float
    """

    learning_rate: float = 0.003
    batch_size: int | None = 32
    decay: float = 0.0
    shuffle: bool = True
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8

    name: ClassVar[str] = "adam"

    def __post_init__(self) -> None:
        super().__post_init__()
        number("learning_rate", self.learning_rate, positive=True)
        number("beta1", self.beta1, below=1)
        number("beta2", self.beta2, below=1)
        number("epsilon", self.epsilon, positive=True)

    def stepper(self, seed: int) -> Stepper:
        return _Stepper(self, seed, self.learning_rate, [self.beta1, self.beta2], self.epsilon)


def _stable_rate(objective: Objective, point: Point, batch_size: int | None) -> float:
    """SGD's default rate, from a few power iterations for the largest curvature."""
    curvature = objective.decay
    if objective.problem.costs().product_work is not None:
        rows = objective.problem.sample(CURVATURE_ROWS, (0,))
        product = np.random.default_rng(0).standard_normal(len(point.weights))
        for _ in range(POWER_ITERATIONS):
            unit = product / (norm(product) or 1)
            product = rows.gauss_newton_product(point.weights, None, unit)
        curvature += norm(product)
    rate = (
        USUAL_RATE / max(1.0, curvature / USUAL_CURVATURE) if curvature < math.inf else USUAL_RATE
    )
    return float(rate * min((batch_size or 32) / 32, 1) ** 0.7)


class _Stepper(Stepper):
    """Keeps one moment of the gradient for each of `decays`."""

    def __init__(
        self,
        settings: _MiniBatch,
        seed: int,
        rate: float | None,
        decays: list[float],
        epsilon: float = 0,
    ) -> None:
        self.settings, self.seed, self.decays, self.epsilon = settings, seed, decays, epsilon
        self.first_rate, self.rate = rate, rate or math.nan
        self.needs_gradient = settings.batch_size is None
        self.moments: list[Array] = []
        self.epochs = self.updates = 0

    def prepare(self, objective: Objective) -> None:
        self.moments = [aligned_copy(moment) for moment in self.moments]

    def step(self, objective: Objective, point: Point) -> Point:
        settings, problem = self.settings, objective.problem
        weights = aligned_copy(point.weights)
        moments = self.moments or [aligned_zeros(len(weights), weights.dtype) for _ in self.decays]
        self.first_rate = self.first_rate or _stable_rate(objective, point, settings.batch_size)
        rate = self.first_rate / (1 + settings.decay * self.epochs)
        if settings.batch_size is None:
            updater = self._updater(weights, moments, rate, None)
            updater.step(point.gradient.astype(weights.dtype))
            result, updates = objective.at(weights), 1
        else:
            updater = self._updater(weights, moments, rate, objective)
            batch_size = min(settings.batch_size, problem.n_rows)
            seed = (self.seed, self.epochs) if settings.shuffle else None
            loss = problem.epoch(updater, batch_size, seed)
            result = Point(weights, loss, loss + objective.penalty(weights), point.prior)
            updates = problem.count_batches(batch_size)
        self.moments, self.rate = moments, rate
        self.epochs, self.updates = self.epochs + 1, self.updates + updates
        return result

    def _updater(
        self, weights: Array, moments: list[Array], rate: float, objective: Objective | None
    ) -> Updater:
        """With an objective, the updater itself adds the penalty and leaves frozen weights."""
        penalty = trainable = None
        if objective and (objective.decay or objective.trainable is not None):
            penalty, trainable = objective.update_vectors(weights.dtype)
        mean, square = [*moments, None, None][:2]
        mean_decay, square_decay = [*self.decays, 0.0, 0.0][:2]
        return Updater(
            weights,
            rate=rate,
            mean=mean,
            square=square,
            penalty=penalty,
            trainable=trainable,
            mean_decay=mean_decay,
            square_decay=square_decay,
            epsilon=self.epsilon,
            steps=self.updates,
        )

    def record(self) -> dict[str, float]:
        return {"learning_rate": self.rate}
