"""Levenberg-Marquardt that re-estimates its prior as it goes."""

import math

import numpy as np

from .. import evidence
from ..objective import Objective, Point
from .lm import LM, LMStepper

#: Steps before the first re-estimate, and between the others. One costs two factorisations, and
#: wants weights near a minimum.
WARM_UP, PERIOD = 8, 3
#: A float32 matrix serves a re-estimate while the penalty is above this share of its largest
#: diagonal entry. The trace sums the rounding over every weight, so this is stricter than a step.
FLOAT32_LIMIT = 1e-4


class EvidenceStepper(LMStepper):
    needs_inverse = changes_objective = True

    def __init__(self, settings: LM, seed: int) -> None:
        super().__init__(settings, seed)
        self.l2 = evidence.FIRST_L2
        self.effective_weights = math.nan

    def _due(self) -> bool:
        return self.steps >= WARM_UP and (self.steps - WARM_UP) % PERIOD == 0

    def _float32_serves(self, objective: Objective) -> bool:
        if self._due():
            return objective.decay > FLOAT32_LIMIT * self.largest_diagonal
        return super()._float32_serves(objective)

    def step(self, objective: Objective, point: Point) -> Point | None:
        due = self._due()
        trial = super().step(objective, point)
        if trial is not None and not due:
            return trial
        found = evidence.estimate(objective, trial or point, self.solver)
        if found is None:
            return trial
        prior = evidence.approach(point.prior, found.wanted)
        if trial is None and math.isclose(prior.l2, point.prior.l2, rel_tol=1e-4):
            return None
        self.l2, self.effective_weights = prior.l2, found.effective_weights
        objective.set_prior(prior)
        return objective.at((trial or point).weights)

    def record(self) -> dict[str, float]:
        return super().record() | {"l2": self.l2, "effective_weights": self.effective_weights}

    def summary(self, objective: Objective, point: Point) -> dict[str, object]:
        objective.set_prior(point.prior)
        self.solver.linearise(objective.problem, point.weights.astype(np.float64))
        found = evidence.estimate(objective, point, self.solver)
        names = ("effective_weights", "noise", "log_evidence") if found else ()
        return super().summary(objective, point) | {name: getattr(found, name) for name in names}
