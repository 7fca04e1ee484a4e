"""The problem of a network with feedback on windows of records."""

import copy
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .. import _memory
from .._core import sequences
from .._core.epoch import Updater
from .._core.vectors import norm
from .._inputs import chunks
from .._losses import Loss
from .._types import Array
from ..training.problem import Costs, Problem, sample_positions
from .model import FeedbackModel
from .records import Record
from .scaling import bind_records, column_scaling
from .windows import bridged

#: A sample for the curvature has at least this many windows, so that it sees several regimes.
FEWEST_WINDOWS = 8
#: A mini-batch's gradient is cut to this length. Through many steps it can be huge, and one
#: update along it would make the model unstable.
LONGEST_GRADIENT = 0.3

NOTHING_MEASURED = "No row is left: after the warmup, each has zero weight or only NaN in y."


def _totals(records: Sequence[Record], windows: Array) -> tuple[float, Array]:
    """The weight of the windows' rows that have a measurement, and of each output's."""
    if not any(record.has_missing or record.weights is not None for record in records):
        total = float(windows[:, 2].sum())
        return total, np.full(records[0].y.shape[1], total)
    totals = np.zeros(1 + records[0].y.shape[1])
    by_record = windows[np.argsort(windows[:, 0], kind="stable")]
    bounds = np.searchsorted(by_record[:, 0], np.arange(1, len(records)))
    for record, own in zip(records, np.split(by_record, bounds), strict=True):
        starts, stops = np.sort(own[:, 1]), np.sort(own[:, 1] + own[:, 2])
        for first, chunk in chunks(record.y):
            rows = np.arange(first, first + len(chunk))
            covers = np.searchsorted(starts, rows, "right") - np.searchsorted(stops, rows, "right")
            seen = ~np.isnan(chunk)
            weights = covers * (1.0 if record.weights is None else record.weights[rows])
            totals += weights @ np.column_stack([seen.any(axis=1), seen])
    return float(totals[0]), totals[1:]


class SequenceProblem(Problem):
    """The mean loss of the rows of `windows`, each window run from the measurements before it."""

    has_cliffs = True

    def __init__(
        self,
        model: FeedbackModel,
        records: Sequence[Record],
        windows: Array,
        loss: Loss,
        threads: int,
    ) -> None:
        scaling = column_scaling(model)
        self.windows, self.loss, self.threads = windows, loss, threads
        self.n_rows, self.n_outputs = int(windows[:, 2].sum()), model.n_outputs
        self.total_weight, self._observed = _totals(records, windows)
        if self.total_weight == 0:
            raise ValueError(NOTHING_MEASURED)
        self.penalised = model.network._layout.penalised()
        self.has_noise, self.output_scale = True, scaling.y_scale
        starts = [bridged(record, scaling.y_offset) for record in records]
        self._records = bind_records(model, records, starts, self.total_weight / self.n_rows)
        _memory.require(self._bytes(False), "Running these windows", "Use a shorter horizon.")

    def _bytes(self, with_gram: bool) -> int:
        weights = np.empty(len(self.penalised))
        return self.threads * sequences.bytes_needed(
            self._records, weights, self.windows, with_gram
        )

    def evaluate(
        self, weights: Array, output_weights: Array | None, with_gradient: bool
    ) -> tuple[Array, Array | None]:
        criterion = self.loss.criterion(output_weights)
        losses, gradient = sequences.loss_and_gradient(
            self._records, weights, self.windows, criterion, with_gradient, self.threads
        )
        # A run that overflowed is worse than any other, which NaN would not say.
        losses[np.isnan(losses)] = np.inf
        return losses / self.n_rows, None if gradient is None else gradient / self.n_rows

    def gram(self, weights: Array, output_weights: Array | None, out: Array) -> None:
        criterion = self.loss.criterion(output_weights)
        sequences.gram(self._records, weights, self.windows, criterion, out, self.threads)
        out /= self.n_rows

    def costs(self) -> Costs:
        n = len(self.penalised)
        return Costs(gram_work=n * n * self.n_outputs / 2, gram_bytes=self._bytes(True) + 8 * n * n)

    def observed_weights(self) -> Array:
        return self._observed

    def _part(self, positions: Array) -> "SequenceProblem":
        part = copy.copy(self)
        part.windows = self.windows[np.sort(positions)]
        part.n_rows = int(part.windows[:, 2].sum())
        return part

    def sample(self, n_rows: int, seed: tuple[int, ...]) -> "SequenceProblem":
        count = max(FEWEST_WINDOWS, len(self.windows) * n_rows // self.n_rows)
        if count >= len(self.windows):
            return self
        return self._part(sample_positions(len(self.windows), count, seed))

    @cached_property
    def _in_time(self) -> Array:
        return np.lexsort((self.windows[:, 1], self.windows[:, 0]))

    def count_batches(self, batch_size: int) -> int:
        return min(len(self.windows), super().count_batches(batch_size))

    def epoch(self, updater: Updater, batch_size: int, seed: tuple[int, ...] | None) -> float:
        """A batch is whole windows of about `batch_size` rows together, and at least one."""
        order = self._in_time
        if seed is not None:
            order = np.random.default_rng(seed).permutation(order)
        weights, total = updater.weights, 0.0
        batches = np.array_split(order, self.count_batches(batch_size))
        for positions in batches:
            part = self._part(positions)
            losses, gradient = part.evaluate(weights, None, True)
            assert gradient is not None
            total += float(losses.sum()) * part.n_rows
            # Each batch pulls in proportion to its rows, as it does in the mean.
            gradient *= part.n_rows * len(batches) / self.n_rows
            if np.isfinite(length := norm(gradient)):
                gradient *= LONGEST_GRADIENT / max(length, LONGEST_GRADIENT)
                updater.step(gradient.astype(weights.dtype))
        return total / self.n_rows
