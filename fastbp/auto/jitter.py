"""Training on inputs with fresh noise in each epoch, which keeps boundaries away from the rows."""

from dataclasses import replace

import numpy as np

from .._core.epoch import Updater
from .._types import Array
from ..training.rows import RowProblem


class JitteredRows(RowProblem):
    """Only epochs see the noise: losses and gradients are those of the clean rows."""

    def __init__(self, clean: RowProblem, deviations: Array, seed: int) -> None:
        super().__init__(clean.net, clean.data, clean.loss, clean.threads)
        self.random = np.random.default_rng(seed)
        # Drawing costs more than an epoch, so each epoch deals out the same rows of noise anew.
        self.noise = self.random.standard_normal(self.data.X.shape) * deviations

    def epoch(self, updater: Updater, batch_size: int, seed: tuple[int, ...] | None) -> float:
        inputs = np.roll(self.noise, self.random.integers(len(self.noise)), axis=0)
        inputs += self.data.X
        noisy = RowProblem(self.net, replace(self.data, X=inputs), self.loss, self.threads)
        return noisy.epoch(updater, batch_size, seed)
