"""The problem of a feed-forward network on rows in this process."""

import zlib
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from .._core import sums
from .._core.epoch import Updater, run_batches
from .._core.factors import factors
from .._core.gram import Gram
from .._dataset import Dataset
from .._losses import Loss
from .._network import Network
from .._types import Array, Factors
from .problem import Costs, Problem, sample_positions

#: An epoch shuffles this many rows at once. More rows are dealt into such windows in runs, which
#: bounds the memory and reads a memory map in long pieces.
WINDOW_ROWS = 2**22
RUN_ROWS = 2**8


class RowProblem(Problem):
    def __init__(self, net: Network, data: Dataset, loss: Loss, threads: int) -> None:
        self.net, self.data, self.loss, self.threads = net, data, loss, threads
        self.n_rows, self.n_outputs = len(data), net.n_outputs
        self.total_weight = data.total_weight
        self.penalised = net._layout.penalised()
        self.has_noise = loss.name != "cross_entropy"
        self.output_scale = np.ones(net.n_outputs) if net.scaling is None else net.scaling.y_scale
        self._criterion = loss.criterion()
        self._separable = net._is_separable(loss, data)
        self._grams: dict[int, Gram] = {}

    def evaluate(
        self, weights: Array, output_weights: Array | None, with_gradient: bool
    ) -> tuple[Array, Array | None]:
        plain = output_weights is None
        criterion = self._criterion if plain else self.loss.criterion(output_weights)
        return sums.loss_and_gradient(
            self.net._engine, weights, self.data.rows, criterion, with_gradient, self.threads
        )

    def gram(self, weights: Array, output_weights: Array | None, out: Array) -> None:
        if weights.itemsize not in self._grams:
            self._grams.clear()
            self._grams[weights.itemsize] = Gram(
                self.net._engine, weights.itemsize, self._separable
            )
        criterion = self.loss.criterion(output_weights)
        self._grams[weights.itemsize].build(weights, self.data.rows, criterion, out, self.threads)

    def costs(self) -> Costs:
        return self._costs

    @cached_property
    def _costs(self) -> Costs:
        n, layout, own = len(self.penalised), self.net._layout, None
        if self.n_outputs > 1 and layout.output != "softmax":
            shared = sum(rows * columns for rows, columns in layout.shapes[: len(layout.sizes) - 2])
            own = np.arange(shared, n).reshape(-1, self.n_outputs).T
        return Costs(
            gram_work=n * n / 3,
            gram_bytes=Gram.bytes_needed(self.net._engine, self._separable),
            product_work=5 * n + 40 * sum(self.net.sizes),
            shapes=layout.shapes,
            own_weights=own,
        )

    def observed_weights(self) -> Array:
        return self._observed_weights

    @cached_property
    def _observed_weights(self) -> Array:
        return self.data.moments(self.data.y).weight

    def sample(self, n_rows: int, seed: tuple[int, ...]) -> "RowProblem":
        if n_rows >= self.n_rows:
            return self
        rows = self.data.select(sample_positions(self.n_rows, n_rows, seed))
        part = RowProblem(self.net, rows, self.loss, self.threads)
        part._grams = self._grams
        return part

    def gauss_newton_product(
        self, weights: Array, output_weights: Array | None, direction: Array
    ) -> Array:
        criterion = self.loss.criterion(output_weights)
        along = direction.astype(weights.dtype, copy=False)
        return sums.gauss_newton_product(
            self.net._engine, weights, self.data.rows, criterion, along, self.threads
        )

    def factors(self, weights: Array, output_weights: Array | None) -> Factors:
        criterion = self.loss.criterion(output_weights)
        return factors(self.net._engine, weights, self.data.rows, criterion, self.threads)

    def epoch(self, updater: Updater, batch_size: int, seed: tuple[int, ...] | None) -> float:
        total = 0.0
        for window, order in enumerate(self._windows(batch_size, seed)):
            shuffle = None if seed is None else zlib.crc32(repr((seed, window)).encode())
            total += run_batches(
                self.net._engine,
                updater,
                self.data.rows,
                self._criterion,
                order,
                batch_size,
                shuffle,
                self.threads,
            )
        return total / self.n_rows

    def _windows(self, batch_size: int, seed: tuple[int, ...] | None) -> Iterator[Array]:
        size = max(1, WINDOW_ROWS // batch_size) * batch_size
        if seed is None or self.n_rows <= size:
            for first in range(0, self.n_rows, size):
                yield np.arange(first, min(first + size, self.n_rows), dtype=np.int64)
            return
        runs = np.random.default_rng(seed).permutation(-(-self.n_rows // RUN_ROWS))
        for dealt in np.array_split(runs, -(-self.n_rows // size)):
            rows = (np.sort(dealt)[:, None] * RUN_ROWS + np.arange(RUN_ROWS)).ravel()
            yield rows[rows < self.n_rows]
