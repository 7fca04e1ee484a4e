"""The region of the inputs that training covered."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._inputs import chunks
from .._types import Array

#: How far past an input's range a row may lie, as a share of that range. With few rows or many
#: inputs it is widened until this share of new rows like the training rows would pass.
RANGE_MARGIN, PASSING = 0.02, 0.8
#: How much further from the clusters a row may lie than the furthest training row.
DISTANCE_MARGIN = 1.1
#: More of these find finer holes in the data, and make the model larger and slower.
MOST_AXES = 32
MOST_CLUSTERS = 64
ROWS_PER_CLUSTER = 8
#: The rows from which axes and clusters are found, and Lloyd's rounds for the clusters.
MOST_ROWS = 2048
ROUNDS = 4
#: No cluster counts as thinner than this share of all the data's deviation, plus this share of the
#: inputs' ranges.
THINNEST, RESOLUTION = 0.1, 0.003


def _squared_distances(points: Array, centres: Array) -> Array:
    return (points**2).sum(axis=1)[:, None] - 2 * points @ centres.T + (centres**2).sum(axis=1)


def _cluster(points: Array) -> Array:
    """Centres by k-means, started from points that lie far apart."""
    count = min(max(len(points) // ROWS_PER_CLUSTER, 1), MOST_CLUSTERS)
    chosen, nearest = [0], np.full(len(points), np.inf)
    while len(chosen) < count:
        nearest = np.minimum(nearest, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
        chosen.append(int(nearest.argmax()))
    centres = points[chosen]
    for _ in range(ROUNDS):
        owner = _squared_distances(points, centres).argmin(axis=1)
        shares = (np.unique(owner)[:, None] == owner).astype(np.float64)
        centres = shares @ points / shares.sum(axis=1, keepdims=True)
    return centres


@dataclass(frozen=True)
class Coverage:
    """A box, and within it balls around clusters, measured along the principal axes."""

    low: Array
    high: Array
    mean: Array
    axes: Array
    #: The clusters' deviation along each axis and, last, away from all of them.
    widths: Array
    centres: Array
    radius: float
    margin: float

    @classmethod
    def of(cls, X: Array) -> "Coverage":
        """For rows in random order.

        Half of them give the shape and all of them the radius, so the radius suits new rows too.
        """
        low, high = X.min(axis=0).astype(np.float64), X.max(axis=0).astype(np.float64)
        sample = X[: min((len(X) + 1) // 2, MOST_ROWS)]
        unit = _in_box(sample, low, high)
        mean = unit.mean(axis=0)
        axes = _principal_axes(unit - mean)
        shape = cls(low, high, mean, axes, np.ones(axes.shape[1] + 1), mean, 0.0, RANGE_MARGIN)
        points = shape._whiten(sample)
        centres = _cluster(points)
        offsets = points - centres[_squared_distances(points, centres).argmin(axis=1)]
        widths = np.sqrt((offsets**2).mean(axis=0) + (THINNEST * points.std(axis=0)) ** 2)
        widths[-1] += widths[-2]
        widths += RESOLUTION
        shape = replace(shape, widths=widths, centres=centres / widths)
        furthest = max(shape._distances(chunk).max() for chunk in _pieces(X))
        others = _in_box(X[-len(sample) :], low, high)
        excess = np.maximum(others - unit.max(axis=0), unit.min(axis=0) - others).max(axis=1)
        margin = max(RANGE_MARGIN, float(np.quantile(excess, PASSING)))
        return replace(shape, radius=DISTANCE_MARGIN * float(furthest) + 1e-3, margin=margin)

    def excludes(self, X: Array) -> Array:
        """A mask of the rows that lie outside."""
        margin = 2 * self.margin * (self.high / 2 - self.low / 2)
        margin += 1e-7 * np.abs(self.low) * (self.low == self.high)  # a constant, as float32
        with np.errstate(over="ignore", invalid="ignore"):
            parts = [
                ((chunk < self.low - margin) | (chunk > self.high + margin)).any(axis=1)
                | (self._distances(chunk) > self.radius)
                for chunk in _pieces(X)
            ]
        return np.concatenate([np.zeros(0, bool), *parts])

    def _whiten(self, X: Array) -> Array:
        centred = _in_box(X, self.low, self.high) - self.mean
        along = centred @ self.axes
        away = np.linalg.norm(centred - along @ self.axes.T, axis=1)
        return np.column_stack([along, away]) / self.widths

    def _distances(self, X: Array) -> Array:
        return np.sqrt(_squared_distances(self._whiten(X), self.centres).min(axis=1).clip(0))

    def state(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: dict[str, Any], n_inputs: int) -> "Coverage":
        n_axes, n_clusters = len(state["widths"]) - 1, len(state["centres"])
        shapes = dict.fromkeys(["low", "high", "mean"], (n_inputs,)) | {
            "axes": (n_inputs, n_axes),
            "widths": (n_axes + 1,),
            "centres": (n_clusters, n_axes + 1),
        }
        arrays = {name: state[name].astype(np.float64) for name in shapes}
        if (
            any(arrays[name].shape != shape for name, shape in shapes.items())
            or not (n_axes <= MOST_AXES and 0 < n_clusters <= MOST_CLUSTERS)
            or not (arrays["widths"] > 0).all()
        ):
            raise ValueError("its record of the training region does not fit its members")
        return cls(**arrays, radius=float(state["radius"]), margin=float(state["margin"]))


def _pieces(X: Array) -> list[Array]:
    """Slices whose distances to every centre stay small in memory."""
    return [
        chunk[first : first + MOST_ROWS]
        for _, chunk in chunks(X)
        for first in range(0, len(chunk), MOST_ROWS)
    ]


def _in_box(X: Array, low: Array, high: Array) -> Array:
    """Each input's range mapped to [0, 1]; 0 for a constant input."""
    reach = high / 2 - low / 2
    return (X / 2 - low / 2) / np.where(reach > 0, reach, np.inf)


def _principal_axes(centred: Array) -> Array:
    """The leading axes as columns, by subspace iteration."""
    basis = centred[: 2 * MOST_AXES].T
    for _ in range(2):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    return basis @ np.linalg.svd(centred @ basis, full_matrices=False)[2][:MOST_AXES].T
