"""The affine maps between the user's units and the network's."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ._dataset import Moments
from ._types import Array


def _varies(column: Moments) -> Array:
    size = np.maximum(np.abs(column.low), np.abs(column.high))
    return (column.high / 2 - column.low / 2 > column.rounding * size) & (column.deviation > 1e-300)


@dataclass(frozen=True, eq=False)
class Scaling:
    """A network sees ``(x - x_offset) * x_gain`` and predicts ``output * y_scale + y_offset``.

    Attributes
    ----------
    x_offset, x_gain : ndarray
        Of shape (n_inputs,): each input's mean, and one over its standard deviation.
        A constant input has gain 0.
    y_offset, y_scale : ndarray
        Of shape (n_outputs,): each target's mean and standard deviation;
        0 and 1 unless the output is linear.
    """

    x_offset: Array
    x_gain: Array
    y_offset: Array
    y_scale: Array

    def __post_init__(self) -> None:
        for field in fields(self):
            values = np.array(getattr(self, field.name), dtype=np.float64)
            if values.ndim != 1 or not np.isfinite(values).all():
                raise ValueError(f"{field.name} must be a vector of finite numbers.")
            values.flags.writeable = False
            object.__setattr__(self, field.name, values)
        if not (self.y_scale > 0).all():
            raise ValueError("y_scale must be positive.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scaling) and all(
            np.array_equal(values, getattr(other, name)) for name, values in vars(self).items()
        )

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Scaling, tuple(vars(self).values())


def identity(n_inputs: int, n_outputs: int) -> Scaling:
    return Scaling(np.zeros(n_inputs), np.ones(n_inputs), np.zeros(n_outputs), np.ones(n_outputs))


def check_measured(targets: Moments) -> None:
    if not targets.weight.all():
        raise ValueError(
            f"y has no value in column {targets.weight.argmin()}, so nothing says what that "
            "output should be. Drop the column."
        )


def standardise(inputs: Moments, targets: Moments | None, n_outputs: int) -> Scaling:
    """Zero mean and unit variance for the inputs, and for the targets if they are given."""
    gain = np.divide(1, inputs.deviation, out=np.zeros(len(inputs.mean)), where=_varies(inputs))
    if targets is None:
        return Scaling(inputs.mean, gain, np.zeros(n_outputs), np.ones(n_outputs))
    check_measured(targets)
    size = np.where(np.abs(targets.mean) > 1e-300, np.abs(targets.mean), 1)
    scale = np.where(_varies(targets), targets.deviation, size)
    return Scaling(inputs.mean, gain, targets.mean, scale)


def wake_inputs(scaling: Scaling, inputs: Moments, allowed: Array) -> tuple[Scaling, Array]:
    """Scale the allowed inputs that were constant and now vary. Also returns their mask."""
    fresh = standardise(inputs, None, len(scaling.y_scale))
    woken = allowed & (scaling.x_gain == 0) & (fresh.x_gain > 0)
    offset = np.where(woken, fresh.x_offset, scaling.x_offset)
    gain = np.where(woken, fresh.x_gain, scaling.x_gain)
    return replace(scaling, x_offset=offset, x_gain=gain), woken
