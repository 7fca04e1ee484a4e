"""A model with feedback against its measurements."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._arguments import whole_number
from .._types import Array, Table
from ..dynamics.model import FeedbackModel
from ..dynamics.records import Record, read_records
from ._axes import plain

#: White noise stays within this many standard errors at 95% of the lags.
BAND = 1.96


def _autocorrelation(residuals: Sequence[Array], max_lag: int) -> Array:
    """From lag 0 on. No pair spans two experiments, and a pair with NaN counts for nothing."""
    known = np.concatenate([part[np.isfinite(part)] for part in residuals])
    mean = known.mean() if len(known) else 0.0
    parts = [np.where(np.isfinite(part), part - mean, 0) for part in residuals]
    sums = [
        sum(part[lag:] @ part[: len(part) - lag] for part in parts if lag < len(part))
        for lag in range(max_lag + 1)
    ]
    return np.array(sums) / (sums[0] or 1)


def simulation(
    model: FeedbackModel,
    u: Table,
    y: Table,
    *,
    horizon: int | None = None,
    start: int | None = None,
    max_lag: int = 40,
    ax: Any = None,
) -> Array:
    """Draw measured and simulated outputs, and beside them the residuals' autocorrelation.

    Where the autocorrelation leaves its band, the residuals are not white noise.

    Parameters
    ----------
    model : NARX or Elman
    u, y : arrays or frames of shapes (n, n_inputs) and (n, n_outputs), or lists of them
        As for ``predict``. Several experiments are drawn end to end.
    horizon : int, optional
        Draw predictions so many steps ahead instead of the free run.
    start : int, optional
        The measured rows that start the free run. By default, the fewest that can.
    max_lag : int
        Of the autocorrelation.
    ax : Axes of shape (n_outputs, 2), optional
        For each output, one for the run and one for the autocorrelation.

    Returns
    -------
    array of Axes of shape (n_outputs, 2)
    """
    if not isinstance(model, FeedbackModel):
        raise TypeError(f"simulation takes a NARX or an Elman, not {type(model).__name__}.")
    max_lag = whole_number("max_lag", max_lag, 1)
    inputs, outputs = model._columns()
    records = read_records(u, y, None, inputs, outputs, model.warmup)
    runs = []
    for record in records:
        if horizon is None:
            first = _fewest_rows(model, record) if start is None else start
            run = model.simulate(record.u, record.y[: whole_number("start", first)])
            run[:first] = np.nan
        else:
            run = model.predict(record.u, record.y, horizon=horizon)
        runs.append(run)

    axes, label = _grid(ax, model.n_outputs), f"{horizon} ahead" if horizon else "free run"
    measured, simulated = np.concatenate([record.y for record in records]), np.concatenate(runs)
    for column, (left, right) in enumerate(axes):
        residuals = [r.y[:, column] - run[:, column] for r, run in zip(records, runs, strict=True)]
        known = np.concatenate([part[~np.isnan(part)] for part in residuals])
        count = max(len(known), 1)
        left.plot(measured[:, column], ".", color="0.55", markersize=3, label="measured")
        left.plot(simulated[:, column], linewidth=1.2, label=label)
        for boundary in np.cumsum([len(record) for record in records])[:-1]:
            left.axvline(boundary - 0.5, color="0.3", linewidth=0.6)
        name = plain(outputs.names[column]) if outputs.names else f"y{column}"
        error = np.hypot.reduce(known, initial=0) / count**0.5
        left.set(xlabel="row", ylabel=name, title=f"RMSE {error:.3g}")
        left.legend()
        with np.errstate(all="ignore"):  # a run that diverged has no autocorrelation
            correlations = _autocorrelation(residuals, min(max_lag, max(map(len, records))))
        right.axhspan(-BAND / count**0.5, BAND / count**0.5, color="0.85")
        right.vlines(np.arange(len(correlations)), 0, correlations)
        right.set(xlabel="lag", title="residual autocorrelation", ylim=(-1.05, 1.05))
    return axes


def _fewest_rows(model: FeedbackModel, record: Record) -> int:
    begun = model._begin(record)
    return max(model.warmup, begun[1] if begun else 0)


def _grid(ax: Any, n_outputs: int) -> Array:
    if ax is None:
        from matplotlib import pyplot

        size = (10, 0.6 + 2.6 * n_outputs)
        figure = pyplot.figure(figsize=size, layout="constrained")
        ax = figure.subplots(n_outputs, 2, width_ratios=[3, 1])
    axes = np.array(ax, dtype=object)
    if axes.size != 2 * n_outputs or not all(isinstance(each, Axes) for each in axes.flat):
        raise ValueError(f"ax must hold Axes in the shape ({n_outputs}, 2): two for each output.")
    return axes.reshape(n_outputs, 2)
