"""What cheap regressions say about the lags that matter: dead times, and an order of merit.

Each input enters with its square, so that an even effect, which has no linear part, shows too.
"""

from collections.abc import Sequence

import numpy as np

from ... import _memory
from ..._scaling import Scaling
from ..._types import Array
from ..records import Record
from ..regressors import regressor_blocks
from ..windows import bridged
from ..wiring import Tap, Wiring, taps_of

#: Multiply-adds for the products of the regressors, which bounds the rows that are read.
MOST_WORK = 4e9
#: A regressor with less than this share of its variance left repeats the chosen ones.
REPEATED = 1e-9
#: The most regressors that are ranked.
MOST_TERMS = 64
#: Rows from one place in a record, when not all are read.
STRETCH_ROWS = 1024


class Screen:
    """The covariances of every lagged value and the outputs, which come last."""

    def __init__(
        self, records: Sequence[Record], scaling: Scaling, first_lag: int, reach: int
    ) -> None:
        self.n_inputs, self.n_outputs = len(scaling.x_gain), len(scaling.y_scale)
        self.first_lag, self.reach = first_lag, reach
        n = 2 * self.n_inputs * (reach + 1) + self.n_outputs * (reach + 1)
        _memory.require(24 * n * n, "Screening the lags", "Lower max_lag, or give the lags.")
        taps = taps_of("u", (tuple(range(first_lag, reach + 1)),) * (2 * self.n_inputs))
        taps += taps_of("y", (tuple(range(1, reach + 1)),) * self.n_outputs)
        wiring = Wiring(2 * self.n_inputs, self.n_outputs, 0, tuple(taps))
        self.taps = [
            Tap("u", tap.column % self.n_inputs, tap.lag) if tap.signal == "u" else tap
            for tap in taps
        ]
        stretches = _stretches(records, scaling, reach, max(MOST_WORK / n**2, 4 * n))
        products = np.zeros((len(taps) + self.n_outputs + 1,) * 2)
        for X, y, _ in regressor_blocks(wiring, stretches, reach):
            rows = np.column_stack([np.ones(len(X)), X, y])
            products += rows.T @ rows
        self.n_rows = products[0, 0]
        means = products[0, 1:] / self.n_rows
        self.covariance = products[1:, 1:] / self.n_rows - np.outer(means, means)
        #: What a regressor must gain in log variance: twice the Bayesian information criterion's
        #: price, since these residuals are far from white noise.
        self.price = 2 * np.log(self.n_rows) / self.n_rows
        self.chosen = self._choose()

    def _misfit(self, variances: Array) -> Array:
        return np.log(np.maximum(variances, 0) + REPEATED).sum(axis=-1)

    def _choose(self) -> list[int]:
        """Forward selection: regressors in the order in which they help most."""
        left, n = self.covariance.copy(), len(self.taps)
        chosen: list[int] = []
        while len(chosen) < min(MOST_TERMS, self.n_rows // 4):
            own, variances = left.diagonal()[:n], left.diagonal()[n:]
            explained = left[:n, n:] ** 2 / np.where(own > REPEATED, own, np.inf)[:, None]
            gains = self._misfit(variances) - self._misfit(variances - explained)
            if gains.max() < self.price:
                break
            chosen.append(int(gains.argmax()))
            _eliminate(left, chosen[-1])
        return chosen

    def ranked(self) -> list[Tap]:
        """The lagged values that help one step ahead, best first."""
        return list(dict.fromkeys(self.taps[i] for i in self.chosen))

    def dead_time(self, column: int) -> int | None:
        """The first lag at which an input acts; None if it seems not to."""
        own = [i for i, tap in enumerate(self.taps) if tap[:2] == ("u", column)]
        own.sort(key=lambda i: -self.taps[i].lag)
        recent = {i for i, tap in enumerate(self.taps) if tap.signal == "y" and tap.lag <= 8}
        others = sorted((recent | set(self.chosen)) - set(own))
        first = min((tap.lag for tap in self.ranked() if tap[:2] == ("u", column)), default=None)
        if len(others) + len(own) > self.n_rows / 2:
            return first
        order = [*others, *own, *range(-self.n_outputs, 0)]
        left = self.covariance[np.ix_(order, order)]
        for i in range(len(others)):
            _eliminate(left, i)
        # From the longest lag down, the last one that still pays for itself.
        for i, index in enumerate(own, len(others)):
            before = self._misfit(left.diagonal()[-self.n_outputs :])
            _eliminate(left, i)
            if before - self._misfit(left.diagonal()[-self.n_outputs :]) > self.price:
                first = self.taps[index].lag
        return first


def _eliminate(covariance: Array, i: int) -> None:
    """Leave what regressor i does not explain."""
    if covariance[i, i] > REPEATED:
        covariance -= np.outer(covariance[i], covariance[i] / covariance[i, i])


def _stretches(
    records: Sequence[Record], scaling: Scaling, reach: int, n_rows: float
) -> list[Record]:
    """About `n_rows` scaled rows from all over the records, with the inputs' squares added."""
    cuts = [
        record.cut(first, first + reach + STRETCH_ROWS)
        for record in records
        for first in range(0, len(record) - reach, STRETCH_ROWS)
    ]
    stretches = []
    for cut in cuts[:: max(1, round(sum(map(len, cuts)) / n_rows))]:
        u = (cut.u - scaling.x_offset) * scaling.x_gain
        y = (bridged(cut, scaling.y_offset) - scaling.y_offset) / scaling.y_scale
        stretches.append(Record(np.hstack([u, u * u]), y))
    return stretches
