"""Levenberg-Marquardt that re-estimates its prior as it goes."""

import copy
import math
from dataclasses import replace

import numpy as np

from .. import evidence
from ..objective import Objective, Point, Prior
from .lm import LM, LMStepper

#: Steps before the first re-estimate, and between the others. One costs two factorisations, and
#: wants weights near a minimum.
WARM_UP, PERIOD = 8, 3
#: A float32 matrix serves a re-estimate while the penalty is above this share of its largest
#: diagonal entry. The trace sums the rounding over every weight, so this is stricter than a step.
FLOAT32_LIMIT = 1e-4
#: A first penalty that costs the starting weights this share of their loss might flatten a wiggly
#: function for good. It is then tried for so many steps against one this much weaker.
DOUBTFUL_SHARE, TRIAL_STEPS, WEAKER = 0.2, 30, 1e-2
#: The weaker one can still grow, so the first must lead by this much log evidence to be kept.
DECISIVE = 4.0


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
        first = self.damping is None and point.prior.l2 == evidence.FIRST_L2
        if first and objective.penalty(point.weights) > DOUBTFUL_SHARE * point.loss:
            strong, weak = point.prior, replace(point.prior, l2=WEAKER * point.prior.l2)
            lead = self._try(objective, point, strong) - self._try(objective, point, weak)
            objective.set_prior(weak if lead < DECISIVE else strong)
            point, self.l2 = objective.at(point.weights), objective.prior.l2
        return self._advance(objective, point)

    def _try(self, objective: Objective, start: Point, prior: Prior) -> float:
        """The log evidence after a short run from this prior."""
        stepper = copy.copy(self)
        stepper.solver = self.solver
        objective.set_prior(prior)
        point = objective.at(start.weights)
        for _ in range(TRIAL_STEPS):
            if (following := stepper._advance(objective, point)) is None:
                break
            point = following
        found = stepper._estimate_at(objective, point)
        return -math.inf if found is None else found.log_evidence

    def _estimate_at(self, objective: Objective, point: Point) -> evidence.Estimate | None:
        objective.set_prior(point.prior)
        self.solver.linearise(objective.problem, point.weights.astype(np.float64))
        return evidence.estimate(objective, point, self.solver)

    def _advance(self, objective: Objective, point: Point) -> Point | None:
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
        found = self._estimate_at(objective, point)
        names = ("effective_weights", "noise", "log_evidence") if found else ()
        return super().summary(objective, point) | {name: getattr(found, name) for name in names}
