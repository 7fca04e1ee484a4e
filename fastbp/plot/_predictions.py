"""A regression's predictions beside the truth."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from .._arguments import whole_number
from .._ensemble import Ensemble
from .._frames import is_series
from .._network import Network
from .._types import Array, Names, Table
from ._axes import axes_or_new, plain, read_model

#: More points than this are drawn faint and as pixels, and get no intervals.
CROWD = 2000


@dataclass(frozen=True)
class _Column:
    """One output, on the rows where it was measured."""

    name: str
    X: Array
    input_names: Names
    true: Array
    predicted: Array
    #: Half the width of the 95% interval, where the model has one.
    reach: Array | None


def _place(argument: str, wanted: int | str, names: Names, count: int) -> int:
    if isinstance(wanted, str):
        if wanted not in (names or ()):
            raise ValueError(f"{argument} is {wanted!r}, but the columns are {names or 'unnamed'}.")
        return (names or ()).index(wanted)
    if whole_number(argument, wanted) >= count:
        raise ValueError(f"{argument} is {wanted}, but there are only {count} columns.")
    return int(wanted)


def _column(model: Network | Ensemble, X: Table, y: Table, output: int | str) -> _Column:
    model, net = read_model(model)
    if isinstance(model, Ensemble) and model.task != "regression":
        raise ValueError("This plot is for regressions, and the model is a classifier.")
    data = net._read(X, y, None)
    names = net.output_names or data.output_names
    if names is None and net.n_outputs == 1 and is_series(y) and y.name:
        names = (str(y.name),)
    place = _place("output", output, names, net.n_outputs)
    seen = ~np.isnan(data.y[:, place])
    if not seen.any():
        raise ValueError(f"Output {output!r} of y holds only NaN.")
    inputs, shape = data.X[seen], (-1, net.n_outputs)
    predicted, reach = model.predict(inputs).reshape(shape)[:, place], None
    if isinstance(model, Ensemble) and len(inputs) <= CROWD and model._assessment.spread:
        reach = model.predict_interval(inputs)[1].reshape(shape)[:, place] - predicted
    name = plain(names[place]) if names else "y" if net.n_outputs == 1 else f"y[{place}]"
    true = data.y[seen, place].astype(np.float64)
    return _Column(name, inputs, net.input_names or data.input_names, true, predicted, reach)


def _scatter(ax: Axes, x: Array, y: Array) -> None:
    crowded = len(x) > CROWD
    size, alpha = (4, 0.3) if crowded else (14, 0.75)
    ax.scatter(x, y, s=size, alpha=alpha, linewidths=0, rasterized=crowded, zorder=3)


def _intervals(ax: Axes, x: Array, centre: Array | float, reach: Array | None) -> None:
    if reach is not None:
        low, high = centre - reach, centre + reach
        ax.vlines(x, low, high, color="0.82", linewidth=1, label="95% interval", zorder=1)
        ax.legend(loc="upper left")


def regression(
    model: Network | Ensemble, X: Table, y: Table, *, output: int | str = 0, ax: Axes | None = None
) -> Axes:
    """Draw predicted against true values, with the RMSE, R² and an ensemble's intervals.

    Parameters
    ----------
    model : Network, Ensemble or fitted MLPRegressor
    X : array or frame of shape (n, n_inputs)
    y : array or frame of shape (n, n_outputs), or (n,)
    output : int or str
        The column of y to draw.
    ax : Axes, optional
    """
    column = _column(model, X, y, output)
    ax = axes_or_new(ax)
    _intervals(ax, column.true, column.predicted, column.reach)
    _scatter(ax, column.true, column.predicted)
    middle = float(column.true.mean())
    ax.axline((middle, middle), slope=1, color="0.2", linewidth=1, zorder=2)
    error, spread = np.mean((column.predicted - column.true) ** 2), column.true.var()
    title = f"RMSE {error**0.5:.3g}" + (f",  R² {1 - error / spread:.4f}" if spread else "")
    ax.set(xlabel=f"true {column.name}", ylabel=f"predicted {column.name}", title=title)
    return ax


def residuals(
    model: Network | Ensemble,
    X: Table,
    y: Table,
    *,
    output: int | str = 0,
    against: int | str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw true minus predicted values, over an ensemble's intervals.

    Parameters
    ----------
    X : array or frame of shape (n, n_inputs)
    y : array or frame of shape (n, n_outputs), or (n,)
    model, output, ax
        As for :func:`regression`.
    against : int or str, optional
        The column of X for the horizontal axis. By default that shows the prediction.
    """
    column = _column(model, X, y, output)
    x, label = column.predicted, f"predicted {column.name}"
    if against is not None:
        place = _place("against", against, column.input_names, column.X.shape[1])
        x = column.X[:, place]
        label = plain(column.input_names[place]) if column.input_names else f"x[{place}]"
    ax = axes_or_new(ax)
    _intervals(ax, x, 0.0, column.reach)
    _scatter(ax, x, column.true - column.predicted)
    ax.axhline(0, color="0.2", linewidth=1, zorder=2)
    ax.set(xlabel=label, ylabel=f"true minus predicted {column.name}")
    return ax
