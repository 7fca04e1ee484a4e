"""A diagram of a network's units and weights."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from .._arguments import whole_number
from .._ensemble import Ensemble
from .._network import Network
from .._types import Array
from ._axes import axes_or_new, plain, read_model

COLOURS = {"positive": "tab:blue", "negative": "tab:red"}


def network(model: Network | Ensemble, *, most_units: int = 24, ax: Axes | None = None) -> Axes:
    """Draw the units, joined by lines whose width and colour show the weights' size and sign.

    The weights are those of the scaled problem, so inputs can be compared. A bypass is dashed.

    Parameters
    ----------
    model : Network or Ensemble
        Of an ensemble, the first member is drawn.
    most_units : int
        A wider layer shows only this many units: those with the largest weights.
    ax : Axes, optional
    """
    model, net = read_model(model)
    most_units = whole_number("most_units", most_units, 1)
    matrices = [matrix.astype(np.float64) for matrix, _ in net._layout.split(net.weights)]
    if net.scaling is not None:
        matrices[0] = matrices[0] * _relative_gain(model, net)[:, None]
    last = len(net.sizes) - 1
    strengths = [np.abs(matrix).sum(axis=1) for matrix in matrices[:last]]
    strengths.append(np.abs(matrices[last - 1]).sum(axis=0))
    shown = [np.sort(np.argsort(-size, kind="stable")[:most_units]) for size in strengths]
    tallest = max(map(len, shown))
    heights = [
        ((len(units) - 1) / 2 - np.arange(len(units))) * min(tallest / len(units), 3)
        for units in shown
    ]

    ax = axes_or_new(ax)
    for place, matrix in enumerate(matrices):
        left, right = (place, place + 1) if place < last else (0, last)
        weights = matrix[np.ix_(shown[left], shown[right])]
        ax.add_collection(_links(weights, left, right, heights, dashed=place == last))
    for layer, y in enumerate(heights):
        size = min(260, 36_000 / tallest**2)
        ax.scatter([layer] * len(y), y, s=size, facecolor="white", edgecolor="0.2", zorder=3)
    classes = model.classes if isinstance(model, Ensemble) else None
    outputs = net.output_names if classes is None else classes
    for layer, names, side in ((0, net.input_names, -1), (last, outputs, 1)):
        for unit, y in zip(shown[layer], heights[layer], strict=True):
            text = f"{'x' if side < 0 else 'y'}[{unit}]" if names is None else plain(names[unit])
            ax.annotate(
                text,
                (layer, y),
                (12 * side, 0),
                textcoords="offset points",
                ha="right" if side < 0 else "left",
                va="center",
                fontsize="small",
            )
    kinds = ["inputs", *net.activation, f"{net.output} output"]
    labels = [
        f"{kind}\n{size if size == len(units) else f'{len(units)} of {size}'}"
        for kind, size, units in zip(kinds, net.sizes, shown, strict=True)
    ]
    ax.set_xticks(range(last + 1), labels)
    ax.set(yticks=[], xlim=(-0.2 * last, 1.2 * last), ylim=(-tallest / 2 - 0.2, tallest / 2 + 0.2))
    ax.tick_params(length=0)
    ax.set_frame_on(False)
    keys = [Line2D([], [], color=colour, label=sign) for sign, colour in COLOURS.items()]
    ax.legend(handles=keys, loc="upper right", frameon=False, fontsize="small")
    return ax


def _relative_gain(model: Network | Ensemble, net: Network) -> Array:
    """1 for a standardised input. `fit` may have turned an input's gain down, or off."""
    assert net.scaling is not None
    gain = net.scaling.x_gain
    if isinstance(model, Ensemble) and (coverage := model._assessment.coverage):
        return gain * (coverage.high - coverage.low)
    return (gain != 0).astype(np.float64)


def _links(
    weights: Array, left: int, right: int, heights: list[Array], *, dashed: bool
) -> LineCollection:
    """The strongest come last, so that they lie on top."""
    order = np.argsort(np.abs(weights), axis=None)
    sources, targets = np.unravel_index(order, weights.shape)
    values = weights.ravel()[order]
    share = np.abs(values) / (np.abs(values).max() or 1)
    colours = to_rgba_array(list(COLOURS.values()))[(values < 0).astype(int)]
    colours[:, 3] = 0.08 + 0.8 * share
    segments = [
        [(left, heights[left][source]), (right, heights[right][target])]
        for source, target in zip(sources, targets, strict=True)
    ]
    style = "dashed" if dashed else "solid"
    return LineCollection(segments, colors=colours, linewidths=0.3 + 2.5 * share, linestyles=style)
