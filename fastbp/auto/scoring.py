"""The held-out error that an ensemble of given recipes would have.

It is the squared error: of scaled outputs, or of probabilities (Brier's score). Two restarts with
residuals a and b give a b for an endless ensemble, and (a - b)² / 2 for one member's variance
around it, so the error of any number of members follows from two.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from .._types import Array
from .trials import Trainer, Trial

#: A target is an outlier if no trial comes within this many robust deviations of it, and it is
#: among this share of the worst. It then counts as if it lay at that distance.
OUTLIER_DEVIATIONS = 6
OUTLIER_SHARE = 0.02
#: Errors below this, in scaled units, are rounding.
SMALLEST_ERROR = 1e-24
#: A normal distribution's deviation, over the median of its absolute values.
DEVIATIONS_PER_MEDIAN = 1.4826


def robust_deviation(residuals: Array) -> float:
    return DEVIATIONS_PER_MEDIAN * float(np.median(np.abs(residuals))) if residuals.size else 0.0


def _quantiles(values: Array, seen: Array, shares: list[float]) -> Array:
    """Of each column's values that are seen, or 0. `np.nanquantile` loops over the columns."""
    ordered = np.sort(np.where(seen, values, np.inf), axis=0)
    ordered[0, ~seen.any(axis=0)] = 0
    places = np.outer(shares, (seen.sum(axis=0) - 1).clip(0))
    below, above = (
        np.take_along_axis(ordered, side(places).astype(np.int64), axis=0)
        for side in (np.floor, np.ceil)
    )
    return below + (places % 1) * (above - below)


class Scores:
    """Compares trials on the held-out rows of the first folds."""

    def __init__(self, trainer: Trainer, trials: Sequence[Trial], n_folds: int, size: int) -> None:
        self.size = size
        self.targets, self.weights = trainer.sample.cells(trainer.held_rows(n_folds))
        self.weights /= np.maximum(self.weights.sum(axis=0), 1e-300)
        self.means, self.variances = {}, {}
        for trial in trials:
            first, second = trial.held_outputs(n_folds)
            self.means[trial] = (first + second) / 2
            self.variances[trial] = (first - second) ** 2 / 2
        self.fair_targets, self.fair_weights = self.targets, self.weights
        if trainer.sample.classes is None:
            self._tame_outliers()
            # Each output counts by its relative error, so a precise one is not drowned.
            lowest = np.min([self.output_errors({trial: size}) for trial in trials], axis=0)
            self.fair_weights = self.weights / np.maximum(lowest, 1e-6 * lowest.max() + 1e-20)

    def _tame_outliers(self) -> None:
        means = list(self.means.values())
        best = min(means, key=lambda mean: (self.weights * np.abs(mean - self.targets)).sum())
        median, worst = _quantiles(
            np.abs(best - self.targets), self.weights > 0, [0.5, 1 - OUTLIER_SHARE]
        )
        reach = np.maximum(OUTLIER_DEVIATIONS * DEVIATIONS_PER_MEDIAN * median, worst)
        low, high = np.min(means, axis=0) - reach, np.max(means, axis=0) + reach
        self.fair_targets = self.targets.clip(low, high)

    def mean(self, counts: Mapping[Trial, int]) -> Array:
        """The held-out outputs of the pairs, mixed by their numbers of members."""
        size = sum(counts.values())
        return np.sum([self.means[trial] * (count / size) for trial, count in counts.items()], 0)

    def _cell_errors(self, counts: Mapping[Trial, int], targets: Array) -> Array:
        size = sum(counts.values())
        errors = (self.mean(counts) - targets) ** 2
        # The correction is noisy where restarts differ wildly, so it may at most halve the error.
        change = sum((n - n * n / 2) / size**2 * self.variances[t] for t, n in counts.items())
        gain = np.maximum(-(self.weights * change).sum(axis=0), 1e-300)
        with np.errstate(over="ignore"):
            return errors + change * np.minimum(1, (self.weights * errors).sum(axis=0) / 2 / gain)

    def output_errors(self, counts: Mapping[Trial, int]) -> Array:
        """The mean squared error of each output, outliers and all."""
        errors = (self.weights * self._cell_errors(counts, self.targets)).sum(axis=0)
        return np.maximum(errors, SMALLEST_ERROR)

    def _row_scores(self, counts: Mapping[Trial, int]) -> Array:
        errors = self._cell_errors(counts, self.fair_targets) + SMALLEST_ERROR
        return (self.fair_weights * errors).sum(axis=1)

    def score(self, counts: Mapping[Trial, int]) -> float:
        """What the search lowers. Only its ratios have a meaning."""
        return float(self._row_scores(counts).sum())

    def alone(self, trial: Trial) -> float:
        return self.score({trial: self.size})

    def certainty(self, counts: Mapping[Trial, int], rival: Trial) -> float:
        """The gain over the rival, in standard errors."""
        gains = self._row_scores({rival: self.size}) - self._row_scores(counts)
        return float(gains.mean() * np.sqrt(len(gains)) / (gains.std() + 1e-300))

    def blend(self, trials: Sequence[Trial]) -> Counter[Trial]:
        """From the first trial alone, swap one member at a time while that lowers the score."""
        counts = Counter({trials[0]: self.size})
        step = -(-self.size // 10)
        while True:
            swaps = [
                counts - Counter({old: step}) + Counter({new: step})
                for old, count in counts.items()
                for new in trials
                if new is not old and count >= step
            ]
            best = min(swaps, key=self.score, default=counts)
            if not self.score(best) < 0.998 * self.score(counts):
                return counts
            counts = best
