"""The losses that users name. Their mathematics is in csrc/losses.h."""

from dataclasses import dataclass

from ._arguments import choice, number
from ._names import LOSSES
from ._types import Array, Criterion


@dataclass(frozen=True)
class Huber:
    """The squared loss up to a residual of `threshold`, and linear beyond it.

    Parameters
    ----------
    threshold : float
        In the scaled problem's units: for a scaled linear output, standard deviations of y.
        ``loss="huber"`` is ``Huber(1.0)``.
    """

    threshold: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "threshold", number("threshold", self.threshold, positive=True))


@dataclass(frozen=True)
class Loss:
    """A loss that has been checked against a network's output."""

    name: str
    threshold: float = 1.0

    def criterion(self, output_weights: Array | None = None) -> Criterion:
        return LOSSES.index(self.name), self.threshold, output_weights


def choose_loss(loss: str | Huber | None, output: str) -> Loss:
    if isinstance(loss, Huber):
        return Loss("huber", loss.threshold)
    if loss is None:
        return Loss("squared" if output == "linear" else "cross_entropy")
    if choice("loss", loss, LOSSES) == "cross_entropy" and output == "linear":
        raise ValueError("The cross-entropy needs output='logistic' or output='softmax'.")
    return Loss(loss)
