"""The interface of the methods."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from ..objective import Objective, Point


class Stepper(ABC):
    """A method's state during a run. It pickles, and a copy goes on exactly as the original."""

    #: Whether `step` reads the gradient of the point that it is given.
    needs_gradient = True
    #: Whether the objective itself moves, so that a flat gradient does not mean the end.
    changes_objective = False
    #: Whether its steps are still lengthening, so that slow progress does not mean the end.
    gaining_pace = False

    def prepare(self, objective: Objective) -> None:  # noqa: B027
        """Set up working memory, before the first step of each call of `train`."""

    @abstractmethod
    def step(self, objective: Objective, point: Point) -> Point | None:
        """One accepted step, or one epoch. None if no step makes progress."""

    def record(self) -> dict[str, float]:
        """This method's own entries of the history."""
        return {}

    def summary(self, objective: Objective, point: Point) -> dict[str, object]:
        """This method's own fields of the report. Frees the working memory."""
        return {}


@dataclass(frozen=True)
class Method(ABC):
    """The settings of a training method."""

    name: ClassVar[str]
    #: Whether every step lowers the objective.
    descends: ClassVar[bool] = True
    #: Whether it finds its own way back from a step that sends the loss far up.
    recovers: ClassVar[bool] = True
    #: Whether it multiplies with NumPy, whose BLAS is then held at one thread. For vectors,
    #: `_core.vectors` is quicker.
    uses_blas: ClassVar[bool] = False
    #: The defaults of `train`'s arguments.
    patience: ClassVar[int] = 50
    tol: ClassVar[float] = 1e-7
    #: The iterations over which progress is judged.
    window: ClassVar[int] = 20

    @abstractmethod
    def stepper(self, seed: int) -> Stepper:
        """The state of a new run."""
