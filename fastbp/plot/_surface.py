"""The loss over a plane of weights."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._arguments import number, whole_number
from .._core.runtime import count_threads
from .._losses import Huber, choose_loss
from .._network import Network
from .._types import Array, Table
from ..training.rows import RowProblem
from ._axes import axes_or_new

#: The room around a path, as a share of its extent.
PADDING = 0.3
#: Half the width of a plane with no path, in the units of the weights.
DEFAULT_SPAN = 3.0
N_LEVELS = 24


class WeightPath(list[Array]):
    """A callback that records a network's weights, starting with those it has now.

    Pass it to :func:`fastbp.train` as `callback`, and then to :func:`error_surface` as `path`.
    """

    def __init__(self, net: Network) -> None:
        super().__init__([net.weights.copy()])
        self._net = net

    def __call__(self, report: object) -> None:
        self.append(self._net.weights.copy())


def error_surface(
    net: Network,
    X: Table,
    y: Table,
    *,
    weights: tuple[int, int] | None = None,
    path: Table = None,
    span: float | None = None,
    resolution: int = 60,
    loss: str | Huber | None = None,
    sample_weight: Table = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the loss over a plane through the network's weights, with a run's path on it.

    The path is projected onto the plane, so its height is exact only where it lies in the plane.
    The network is not changed.

    Parameters
    ----------
    net : Network
    X, y, loss, sample_weight
        As for :meth:`Network.gradient`.
    weights : (int, int), optional
        Two places in ``net.weights`` to vary. Without them, the plane is that of the two main
        directions of `path`.
    path : array of shape (n_steps, n_weights), optional
        The weights along a run, as a :class:`WeightPath` records them.
    span : float, optional
        Half the width of the plane. By default it fits the path.
    resolution : int
        Points along each side.
    ax : Axes, optional
        On 3-D axes the loss is drawn as a height too.
    """
    if not isinstance(net, Network):
        raise TypeError(
            f"net must be a Network, not {type(net).__name__}. Of an ensemble, give one member."
        )
    centre = net.weights.astype(np.float64)
    steps = None if path is None else _read_path(path, len(centre))
    directions, origin, labels = _plane(centre, weights, steps)
    trail = None if steps is None else (steps - centre) @ directions.T + origin
    first, second = _grid(origin, trail, span, whole_number("resolution", resolution, 2))

    chosen = choose_loss(loss, net.output)
    problem = RowProblem(net, net._read(X, y, sample_weight, chosen), chosen, count_threads(None))

    def height(place: Table) -> float:
        moved = centre + (np.asarray(place) - origin) @ directions
        return float(np.log10(problem.evaluate(moved, None, False)[0].sum() + 1e-300))

    heights = np.array([[height((a, b)) for a in first] for b in second])
    # A perfect fit on a grid point would take the whole colour scale.
    heights = heights.clip(np.partition(heights, 1, axis=None)[1] - 1)
    ax = axes_or_new(ax)
    on_top: dict[str, Any] = {"zorder": 10}
    points = np.vstack([origin] if trail is None else [trail, origin])
    if ax.name == "3d":
        solid: Any = ax
        solid.plot_surface(*np.meshgrid(first, second), heights, cmap="viridis", alpha=0.85)
        solid.set_zlabel("log10 loss")
        points = np.column_stack([points, [max(height(at), heights.min()) for at in points]])
    else:
        filled = ax.contourf(first, second, heights, N_LEVELS, cmap="viridis")
        ax.figure.colorbar(filled, ax=ax, label="log10 loss")
    if trail is not None:
        ax.plot(*points[:-1].T, ".-", color="tab:red", markersize=4, label="path", **on_top)
        ax.plot(*points[:1].T, "o", color="white", mec="black", label="start", **on_top)
    ax.plot(*points[-1:].T, "*", color="white", mec="black", ms=13, label="weights", **on_top)
    ax.set(xlabel=labels[0], ylabel=labels[1])
    if ax.name != "3d":
        ax.set(xlim=first[[0, -1]], ylim=second[[0, -1]])
    ax.legend(fontsize="small")
    return ax


def _read_path(path: Table, n_weights: int) -> Array:
    steps = np.asarray(path, np.float64)
    if steps.ndim != 2 or steps.shape[1] != n_weights or not np.isfinite(steps).all():
        raise ValueError(
            f"path has shape {steps.shape}. Give finite weights of shape (n_steps, {n_weights}), "
            "as fastbp.plot.WeightPath records them."
        )
    return steps


def _plane(
    centre: Array, weights: tuple[int, int] | None, steps: Array | None
) -> tuple[Array, Array, list[str]]:
    """Two orthonormal directions, the network's coordinates along them, and their labels."""
    n = len(centre)
    if weights is None and n == 2:
        weights = (0, 1)
    if weights is not None:
        places = np.asarray(weights)
        usable = places.shape == (2,) and places.dtype.kind in "iu"
        if not usable or places.min() < -n or places.max() >= n or len(set(places % n)) < 2:
            raise ValueError(f"weights is {weights!r}. Give two different places among {n}.")
        directions = np.zeros((2, n))
        directions[[0, 1], places] = 1
        return directions, centre[places], [f"weights[{place}]" for place in places]
    if steps is None or len(steps) < 2 or (steps == centre).all():
        raise ValueError("Give two weights to vary, or the path of a run that moved.")
    _, lengths, axes = np.linalg.svd(steps - centre, full_matrices=False)
    shares = lengths**2 / (lengths**2).sum()
    labels = [f"direction {k + 1} ({shares[k]:.0%} of the path)" for k in range(2)]
    return axes[:2], np.zeros(2), labels


def _grid(origin: Array, trail: Array | None, span: float | None, resolution: int) -> Array:
    if span is not None or trail is None:
        reach = DEFAULT_SPAN if span is None else number("span", span, positive=True)
        return np.linspace(origin - reach, origin + reach, resolution).T
    points = np.vstack([trail, origin])
    extent = np.ptp(points, axis=0)
    room = PADDING * np.maximum(extent, extent.max() / 2 or DEFAULT_SPAN)
    return np.linspace(points.min(axis=0) - room, points.max(axis=0) + room, resolution).T
