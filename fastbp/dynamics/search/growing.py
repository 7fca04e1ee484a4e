"""Larger models that start as the function of a smaller one, so that no training is lost."""

from ..narx import NARX
from ..wiring import Lags


def thickened(lags: Lags, allowed: range) -> Lags:
    """Each lag with its two neighbours, and a quarter more after the last."""
    return tuple(
        tuple(
            lag
            for lag in allowed
            if own and ({lag - 1, lag, lag + 1} & set(own) or 0 < lag - own[-1] <= 1 + len(own) / 4)
        )
        for own in lags
    )


def embed(small: NARX, large: NARX) -> None:
    """Give `large` the function of `small`. Both have one scaling and one hidden layer.

    The new units keep their random inputs, but say nothing yet.
    """
    places = {tap: place for place, tap in enumerate(large.regressors)}
    rows, n_units = [places[tap] for tap in small.regressors], small.hidden[0]
    old, new = (model.network._layout.split(model.weights) for model in (small, large))
    new[0][0][:, :n_units] = new[1][0][:] = new[2][0][:] = 0
    new[0][0][rows, :n_units], new[1][0][:n_units], new[2][0][rows] = (W for W, _ in old)
    for (_, given), (_, bias) in zip(old[:2], new[:2], strict=True):
        assert given is not None and bias is not None
        bias[: len(given)] = given
