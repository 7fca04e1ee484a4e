"""What training needs to know of the data and the model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from .._core.epoch import Updater
from .._types import Array, Factors


@dataclass(frozen=True)
class Costs:
    """What the choice of a solver rests on. Work is in float32 multiply-adds for one row."""

    gram_work: float
    gram_bytes: float
    #: Of one Gauss-Newton product; None if the problem has none.
    product_work: float | None = None
    #: The shape of each block of weights; None if the problem has no factors.
    shapes: list[tuple[int, int]] | None = None
    #: A row for each output, of the weights that reach no other; None if the curvature mixes them.
    own_weights: Array | None = None


class Problem(ABC):
    """A weighted mean loss over rows, as a function of a flat vector of weights.

    Each method works in the dtype of the `weights` that it is given, and returns float64.
    `output_weights`, if not None, multiplies each output's loss.
    """

    n_rows: int
    n_outputs: int
    #: The sum of the rows' weights: the n that divides the loss and the penalty.
    total_weight: float
    #: A mask of the weights that `l2` shrinks.
    penalised: Array
    threads: int
    #: Whether the loss is that of a noise whose level is unknown.
    has_noise: bool
    #: The size of each output's scaled unit, in the user's units.
    output_scale: Array
    #: Whether a small step can blow the loss up, as one that makes feedback unstable does.
    has_cliffs = False

    @abstractmethod
    def evaluate(
        self, weights: Array, output_weights: Array | None, with_gradient: bool
    ) -> tuple[Array, Array | None]:
        """The loss of each output, and the gradient of their sum."""

    @abstractmethod
    def gram(self, weights: Array, output_weights: Array | None, out: Array) -> None:
        """Write the upper triangle of the Gauss-Newton matrix."""

    @abstractmethod
    def costs(self) -> Costs: ...

    @abstractmethod
    def observed_weights(self) -> Array:
        """For each output, the sum of the weights of the rows where it is not missing."""

    def sample(self, n_rows: int, seed: tuple[int, ...]) -> "Problem":
        """The same problem on about `n_rows` random rows, or on all if it cannot be sampled."""
        return self

    def gauss_newton_product(
        self, weights: Array, output_weights: Array | None, direction: Array
    ) -> Array:
        raise ValueError("This kind of training has no matrix-free solver. Use solver='dense'.")

    def factors(self, weights: Array, output_weights: Array | None) -> Factors:
        """The Jacobian J, with JᵀJ / n_rows the Gauss-Newton matrix, as outer products."""
        raise ValueError("This kind of training has only the dense solver. Use solver='dense'.")

    def count_batches(self, batch_size: int) -> int:
        """The updates in one epoch."""
        return -(-self.n_rows // batch_size)

    def epoch(self, updater: Updater, batch_size: int, seed: tuple[int, ...] | None) -> float:
        """Update on every batch, shuffled unless `seed` is None. Returns their mean loss."""
        raise ValueError("This kind of training has no mini-batches. Use batch_size=None.")


def sample_positions(n_rows: int, size: int, seed: tuple[int, ...]) -> Array:
    """One random row from each of `size` equal stretches, in order."""
    edges = np.arange(size + 1) * (n_rows / size)
    first = edges.astype(np.int64)
    first[-1] = n_rows
    return np.random.default_rng(seed).integers(first[:-1], first[1:])
