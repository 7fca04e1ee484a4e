"""The problem of a network on rows that lie on workers. Each chunk is a RowProblem there."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._core.gram import Gram
from .._core.runtime import count_threads
from .._dataset import Dataset
from .._losses import Loss
from .._network import Network
from .._types import Array, Factors
from ..training.problem import Costs, Problem, sample_positions
from ..training.rows import RowProblem
from ._chunks import Chunk, aligned
from ._cluster import Shards
from ._total import mean_of, weighted_total

#: Each worker draws a sample up to this size whole, to find the very rows that one machine would.
#: That takes too long for a larger one, of which each chunk draws its own share.
WHOLE_SAMPLE = 2**21

#: Given its arguments, the function that takes a mean over one chunk's rows.
Mean = Callable[..., Callable[[RowProblem], Array]]


@dataclass(frozen=True)
class Selection:
    """All that a worker needs to turn its chunks into problems. Its size is the network's."""

    net: Network
    loss: Loss
    side: int
    n_rows: int
    #: Divides every row's weight, to keep the sums clear of overflow.
    mean_weight: float
    #: The size and the seed of a sample, or None for all rows.
    sample: tuple[int, tuple[int, ...]] | None = None

    def _datasets(self, chunks: list[Chunk]) -> Iterator[Dataset]:
        size, seed = self.sample or (0, ())
        whole = sample_positions(self.n_rows, size, seed) if 0 < size <= WHOLE_SAMPLE else None
        for chunk in chunks:
            data, first = chunk.sides[self.side], chunk.firsts[self.side]
            if data is None:
                continue
            if self.sample is None:
                yield data
                continue
            if whole is not None:
                start, stop = np.searchsorted(whole, [first, first + len(data)])
                positions = whole[start:stop] - first
            else:
                start, stop = (row * size // self.n_rows for row in (first, first + len(data)))
                positions = sample_positions(len(data), max(1, stop - start), (*seed, first))
            if len(positions):
                yield data.select(positions)

    def problems(self, chunks: list[Chunk], threads: int) -> Iterator[RowProblem]:
        grams: dict[bool, dict[int, Gram]] = {}
        for data in self._datasets(chunks):
            problem = RowProblem(self.net, data, self.loss, count_threads(threads))
            problem._grams = grams.setdefault(problem._separable, {})
            yield problem

    def sum(
        self, mean: Mean, arguments: tuple[Any, ...], chunks: list[Chunk], threads: int
    ) -> Array | None:
        """The weighted total of a mean over each chunk."""
        mean_over = mean(*map(aligned, arguments))
        with np.errstate(all="ignore"):
            return weighted_total(
                (problem.total_weight / self.mean_weight, mean_over(problem))
                for problem in self.problems(chunks, threads)
            )


def _evaluation(*arguments: Any) -> Callable[[RowProblem], Array]:
    return lambda problem: np.concatenate(
        [part for part in problem.evaluate(*arguments) if part is not None]
    )


def _product(*arguments: Any) -> Callable[[RowProblem], Array]:
    return lambda problem: problem.gauss_newton_product(*arguments)


def _gram(weights: Array, output_weights: Array | None) -> Callable[[RowProblem], Array]:
    matrix = np.zeros((len(weights), len(weights)))

    def fill(problem: RowProblem) -> Array:
        problem.gram(weights, output_weights, matrix)
        return matrix

    return fill


def _factors(
    selection: Selection, weights: Array, output_weights: Array | None, chunk: Chunk
) -> list[tuple[int, float, Factors]]:
    arguments = aligned(weights), aligned(output_weights)
    return [
        (problem.n_rows, problem.data.mean_weight, problem.factors(*arguments))
        for problem in selection.problems([chunk], 1)
    ]


class ShardProblem(Problem):
    def __init__(self, shards: Shards, selection: Selection, observed: Array) -> None:
        self.shards, self.selection, self._observed = shards, selection, observed
        self.n_rows = selection.sample[0] if selection.sample else selection.n_rows
        self.total_weight = self.n_rows * selection.mean_weight
        self.threads = count_threads(shards.threads)
        # What depends only on the network and the loss is as for rows in this process.
        net = selection.net
        no_rows = Dataset(np.empty((0, net.n_inputs)), np.empty((0, net.n_outputs)))
        self._model = model = RowProblem(net, no_rows, selection.loss, self.threads)
        self.n_outputs, self.penalised = model.n_outputs, model.penalised
        self.has_noise, self.output_scale = model.has_noise, model.output_scale

    def _mean(self, mean: Mean, *arguments: Any) -> Array:
        return mean_of(self.shards.sum(partial(self.selection.sum, mean, arguments)))

    def evaluate(
        self, weights: Array, output_weights: Array | None, with_gradient: bool
    ) -> tuple[Array, Array | None]:
        means = self._mean(_evaluation, weights, output_weights, with_gradient)
        return means[: self.n_outputs], means[self.n_outputs :] if with_gradient else None

    def gram(self, weights: Array, output_weights: Array | None, out: Array) -> None:
        out[~np.tri(len(weights), k=-1, dtype=bool)] = self._mean(_gram, weights, output_weights)

    def gauss_newton_product(
        self, weights: Array, output_weights: Array | None, direction: Array
    ) -> Array:
        return self._mean(_product, weights, output_weights, direction)

    def factors(self, weights: Array, output_weights: Array | None) -> Factors:
        """Solvers ask for these only of a few rows: a small sample, or fewer than the weights."""
        found = self.shards.each(partial(_factors, self.selection, weights, output_weights))
        sizes, means, parts = zip(*(part for chunk in found for part in chunk), strict=True)
        # Each chunk saw its rows' weights divided by their own mean.
        roots = np.sqrt(np.repeat(means, sizes) / np.average(means, weights=sizes))
        return [
            (
                np.concatenate([inputs for inputs, _ in block]),
                np.concatenate([deltas for _, deltas in block])
                * roots.astype(weights.dtype)[:, None, None],
            )
            for block in zip(*parts, strict=True)
        ]

    def costs(self) -> Costs:
        return self._model.costs()

    def observed_weights(self) -> Array:
        return self._observed

    def sample(self, n_rows: int, seed: tuple[int, ...]) -> "ShardProblem":
        """A sample of a sample is drawn afresh from all rows."""
        if n_rows >= self.n_rows:
            return self
        selection = replace(self.selection, sample=(n_rows, seed))
        return ShardProblem(self.shards, selection, self._observed * n_rows / self.n_rows)
