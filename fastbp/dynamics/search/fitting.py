"""Trains and scores the candidates of a search.

Work is in estimated nanoseconds of one core. It is counted, never timed, so a search repeats.
"""

import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..._layout import Layout
from ..._losses import Loss
from ..._scaling import Scaling
from ...training import loop
from ...training.methods.lm import LM, LMStepper
from ...training.options import read_options
from ...training.problem import Problem
from .. import starting
from ..job import one_step_problem
from ..narx import NARX
from ..problem import SequenceProblem
from ..records import Record
from ..scaling import for_taps
from ..windows import FREE_RUN_ROWS, bridged, cut_windows
from . import growing, stability
from .structures import Structure

SQUARED = Loss("squared")
#: Horizons that come before the full one, and their iterations. Short ones have few false minima.
FIRST_STAGES = ((1, 10), (16, 16))
#: A short record is also cut into windows, which start at several offsets, so that the model
#: learns to start from noisy rows anywhere. This is how many rows those may add up to.
STAGGERED_ROWS = 4096
MOST_COVERS = 3
WINDOW_ROWS = (64, 512)
#: Iterations between estimates of the noise, which sets the penalty. Each wait is 4 times the last.
FIRST_PERIOD = 10
#: Training ends when ten iterations gain less than this share.
TOLERANCE = 1e-4
#: The errors of a free run are taken to be related over at most this many rows.
LONGEST_CORRELATION = 32
#: A loss below this is rounding.
ROUNDING = 1e-26


class Candidate(NamedTuple):
    structure: Structure
    hidden: tuple[int, ...]
    #: The penalty, over the variance of the residuals and their correlation time.
    shrinkage: float

    @property
    def n_weights(self) -> int:
        sizes = (self.structure.n_regressors, *self.hidden, len(self.structure.output_lags))
        return Layout(sizes, (), "linear", bool(self.hidden)).n_weights


def _covers(n_rows: int) -> int:
    return min(STAGGERED_ROWS // n_rows, MOST_COVERS)


def iteration_work(candidate: Candidate, n_rows: int) -> float:
    """Of one iteration at the full horizon: passes, matrix, factorisation, serial run, Python."""
    n, n_outputs = candidate.n_weights, len(candidate.structure.output_lags)
    row_work = 40 + n_outputs * (n / 2 + n * n / 100)
    serial = 160 * min(n_rows, FREE_RUN_ROWS)
    return (1 + _covers(n_rows)) * n_rows * row_work + n**3 / 60 + serial + 1.5e5


@dataclass(frozen=True)
class _WarmLM(LM):
    """Starts from an earlier run's damping, which would take a dozen steps to find again."""

    earlier: LMStepper | None = None

    def stepper(self, seed: int) -> LMStepper:
        stepper = super().stepper(seed)
        if self.earlier is not None:
            stepper.damping = self.earlier.damping
            stepper.largest_diagonal = self.earlier.largest_diagonal
        return stepper


@dataclass
class Trainee:
    """A candidate's model, and where its training stands."""

    candidate: Candidate
    model: NARX
    method: LM = field(default_factory=LM)

    def copy(self) -> "Trainee":
        return replace(self, model=self.model.copy())


@dataclass
class Fitter:
    """What every fit of one search shares. Any number of threads may use it."""

    #: Of the columns of u and y.
    scaling: Scaling
    #: The full horizon; None for free run.
    horizon: int | None = None
    deadline: float = math.inf
    cancelled: threading.Event = field(default_factory=threading.Event)

    def must_stop(self, _: object = None) -> bool:
        return self.cancelled.is_set() or time.perf_counter() > self.deadline

    def _build(self, candidate: Candidate, seed: int) -> NARX:
        model = NARX(
            len(self.scaling.x_gain),
            len(self.scaling.y_scale),
            input_lags=candidate.structure.input_lags,
            output_lags=candidate.structure.output_lags,
            hidden=candidate.hidden,
            seed=seed,
        )
        model.network.scaling = for_taps(model._wiring, self.scaling)
        return model

    def grow(self, smaller: Trainee, candidate: Candidate, seed: int) -> Trainee:
        """A model with the function of `smaller`, and more lags or units."""
        model = self._build(candidate, seed)
        growing.embed(smaller.model, model)
        return Trainee(candidate, model, smaller.method)

    def start(self, candidate: Candidate, records: Sequence[Record], seed: int) -> Trainee:
        """A new model, trained up to the full horizon."""
        model = self._build(candidate, seed)
        trainee = Trainee(candidate, model)
        starting.start_linear(model, records, None)
        stability.stabilise(model)
        for horizon, iterations in FIRST_STAGES:
            if horizon < (self.horizon or math.inf) and not self.must_stop():
                problem = one_step_problem(model, records, SQUARED, 1) if horizon == 1 else None
                if problem is None:
                    windows = cut_windows(model, records, horizon)
                    problem = SequenceProblem(model, records, windows, SQUARED, 1)
                self._descend(trainee, problem, 1.0, iterations)
        return trainee

    def train(
        self,
        trainee: Trainee,
        records: Sequence[Record],
        iterations: int,
        *,
        lessons: Sequence[Record] = (),
        threads: int = 1,
    ) -> int:
        """Go on at the full horizon, in place. Returns the iterations that it took.

        `lessons` are more records to follow, which were not measured.
        """
        model = trainee.model
        n_rows = sum(len(record) - model.warmup for record in records)
        length = self.horizon or int(np.clip(n_rows // 8, *WINDOW_ROWS))
        both = [*records, *lessons]
        windows = cut_windows(model, both, self.horizon)
        if covers := _covers(n_rows):
            windows = np.concatenate([windows, cut_windows(model, both, length, covers)])
            windows = windows[np.argsort(-windows[:, 2], kind="stable")]
        elif self.horizon is None and n_rows < 16 * FREE_RUN_ROWS:
            windows = cut_windows(model, both, length)
        problem = SequenceProblem(model, both, windows, SQUARED, threads)
        repeats = (1 + covers) * self._correlation_time(model, max(records, key=len))
        return self._descend(trainee, problem, repeats, iterations)

    def _correlation_time(self, model: NARX, record: Record) -> float:
        """How many rows of free-run errors are worth one independent error.

        A model's own faults persist, so the rows say less than their number suggests.
        """
        part = record.cut(0, model.warmup + FREE_RUN_ROWS)
        n_stretches = (len(part) - model.warmup) // LONGEST_CORRELATION
        if self.horizon is not None or n_stretches < 2:
            return 1.0
        start = bridged(part, self.scaling.y_offset)[: model.warmup]
        errors = (model._simulate(part.u, start, None) - part.y) / self.scaling.y_scale
        errors[np.isnan(part.y)] = 0
        if part.weights is not None:
            errors *= part.weights[:, None]
        stretches = errors[-n_stretches * LONGEST_CORRELATION :].reshape(
            n_stretches, LONGEST_CORRELATION, -1
        )
        ratio = (stretches.sum(axis=1) ** 2).sum() / (stretches**2).sum()
        return float(ratio) if ratio > 1 else 1.0

    def _descend(self, trainee: Trainee, problem: Problem, repeats: float, iterations: int) -> int:
        """`repeats` of the problem's rows hold one independent error."""
        model, shrinkage = trainee.model, trainee.candidate.shrinkage * repeats
        loss = starting.calm(model, problem, None, problem.n_outputs / 2)
        fenced = stability.radius(model) > stability.SAFE_RADIUS - stability.MARGIN
        done, period = 0, FIRST_PERIOD
        while done < iterations and ROUNDING < loss < math.inf and not self.must_stop():
            arguments = {
                "method": trainee.method,
                "l2": shrinkage * min(2 * loss / problem.n_outputs, 1),
                "max_iter": min(period, iterations - done),
                "tol": TOLERANCE,
                "callback": self.must_stop,
                "progress": False,
            }
            # The fence costs time, so it goes up only once a model has crossed it.
            posed = stability.Fenced(problem, model, loss) if fenced else problem
            job, before = loop.Job(model.weights, posed, None, None), model.weights.copy()
            report = loop.minimise(job, read_options(arguments, None), None, time.perf_counter())
            if not fenced and stability.radius(model) > 1:
                model.weights, fenced = before, True
                continue
            last = report._run.stepper
            assert isinstance(last, LMStepper)
            trainee.method = _WarmLM(earlier=last) if report.stop_reason == "max_iter" else LM()
            done += max(report.iterations, 1)
            if report.stop_reason != "max_iter" and report.loss > loss / 2:
                break
            period, loss = 4 * period, report.loss
        return done

    def error(self, model: NARX, records: Sequence[Record], horizon: int | None = None) -> float:
        """The mean square of the scaled errors, by default at the full horizon."""
        horizon = horizon or self.horizon
        windows = cut_windows(model, records, horizon, min(horizon or 1, 8))
        problem = SequenceProblem(model, records, windows, SQUARED, 1)
        return 2 * float(problem.evaluate(model.weights, None, False)[0].mean())
