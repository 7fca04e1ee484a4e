"""The interface of the solvers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from ..._types import Array
from ..objective import Objective
from ..problem import Problem


@dataclass(frozen=True)
class Posterior:
    """With H the Gauss-Newton matrix and D the prior's diagonal: what inverse(H + D) says."""

    #: The trace of H inverse(H + D), and its part for the penalised weights.
    effective: float
    effective_penalised: float
    #: Half the log of det(H + D) / det(D).
    log_occam: float


class Price(NamedTuple):
    """Of one iteration: float32 multiply-adds, and bytes."""

    work: float
    memory: float


class Solver(ABC):
    """Solves (H + ridge + damping I) step = -gradient, over the weights that may move."""

    name: ClassVar[str]
    #: The scale of H, known after `linearise`.
    largest_diagonal: float

    def __init__(self, objective: Objective) -> None:
        self.objective = objective

    @staticmethod
    @abstractmethod
    def price(problem: Problem, n_rows: int) -> Price | None:
        """With the curvature from `n_rows` rows. None if the problem cannot be solved this way."""

    @abstractmethod
    def linearise(self, rows: Problem, weights: Array) -> None:
        """Take H from these rows, computed in the dtype of `weights` where that saves time."""

    @abstractmethod
    def solve(self, gradient: Array, damping: float) -> Array | None:
        """The step, or None if the damped matrix is not positive in floating point."""

    def solve_again(self, gradient: Array) -> Array | None:
        """The step for another gradient at the last damping, if that costs little."""
        return None

    def posterior(self, ridge: float, bias_ridge: float) -> Posterior | None:
        """For D with `ridge` on the penalised weights and `bias_ridge` on the others."""
        raise NotImplementedError
