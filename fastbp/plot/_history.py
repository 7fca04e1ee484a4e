"""The losses of a run."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .._arguments import choice
from ..training.report import Report
from ._axes import axes_or_new


def history(report: Report, *, against: str = "iteration", ax: Axes | None = None) -> Axes:
    """Draw the training and validation losses, and mark the weights that were kept.

    Parameters
    ----------
    report : Report
        From :func:`fastbp.train`.
    against : {"iteration", "time"}
    ax : Axes, optional
    """
    if not isinstance(report, Report):
        raise TypeError(
            f"history takes the report that fastbp.train returns, not {type(report).__name__}. "
            "For the search of fastbp.fit, print the model."
        )
    curves = report.history
    by_time = choice("against", against, ("iteration", "time")) == "time"
    x = curves["time"] if by_time else np.arange(len(curves["loss"]))
    ax = axes_or_new(ax)
    ax.plot(x, curves["loss"], label="training")
    if report.validation_loss is not None:
        best = report.best_iteration
        (line,) = ax.plot(x, curves["validation_loss"], label="validation")
        label = f"best (iteration {best})"
        ax.plot(x[best], curves["validation_loss"][best], "o", color=line.get_color(), label=label)
    if (curves["loss"] > 0).any():
        ax.set_yscale("log")
    if not by_time:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set(xlabel="seconds" if by_time else "iteration", ylabel="loss")
    ax.legend()
    return ax
