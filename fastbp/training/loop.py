"""The one training loop, for every method and every kind of problem."""

import math
import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._blas import one_blas_thread
from .._core.vectors import aligned_copy
from .._inputs import is_finite
from .._types import Array
from . import stopping
from .evidence import FIRST_L2
from .objective import Objective, Point, Prior
from .options import Options, read_options
from .problem import Problem
from .progress import Progress
from .report import Report
from .run import Run, new_stepper
from .stopping import Stop

#: On a problem with cliffs, a step may raise the objective to this many times its lowest so far.
#: More lets momentum run on; less keeps further from the edge.
MOST_SETBACK = 1.5
MOST_HALVINGS = 30


@dataclass
class Job:
    """A model made ready for training."""

    #: The model's own vector, which receives the result.
    weights: Array
    problem: Problem
    validation: Problem | None
    #: Compared with == on resuming.
    signature: object
    #: The prior to start from, where an earlier run on other rows has estimated one.
    prior: Prior | None = None
    #: Takes back what making the model ready changed, if the run is refused.
    undo: Callable[[], None] = lambda: None


def options_for(arguments: dict[str, Any], resume: Report | None, weights: Array) -> Options:
    """The checked options of a call of `train` on a model with these weights."""
    if not weights.flags.writeable:
        raise ValueError("A member of an ensemble is read-only. Train its copy().")
    if not is_finite(weights):
        raise ValueError("The model's weights hold NaN or infinity. Start from finite ones.")
    if resume is not None:
        if not isinstance(resume, Report):
            raise TypeError(f"resume must be the report of an earlier run, not {resume!r}.")
        if weights.dtype != resume._weights.dtype or not np.array_equal(weights, resume._weights):
            raise ValueError(
                "The weights have changed since that report, so it cannot be resumed. "
                "Start a new run without resume."
            )
        if resume._run.iterations != resume.iterations:
            raise ValueError("That run has gone on since. Pickle a callback's report to keep it.")
    options = read_options(arguments, None if resume is None else resume._run.options)
    options.frozen_mask(len(weights))
    return options


def minimise(job: Job, options: Options, resume: Report | None, started: float) -> Report:
    """Train until a rule stops it. `started` is when the call began, by `time.perf_counter`."""
    blas_limit = one_blas_thread() if options.method.uses_blas else nullcontext()
    with blas_limit, np.errstate(all="ignore"):
        try:
            loop = _Loop(job, options, resume, started)
        except BaseException:
            job.undo()
            raise
        report = loop.run_to_end()
    if report.stop_reason == "diverged":
        warnings.warn(f"Training diverged: {report.message}.", RuntimeWarning, stacklevel=3)
    return report


class _Loop:
    def __init__(self, job: Job, options: Options, resume: Report | None, started: float) -> None:
        self.job, self.options, self.started = job, options, started
        self.needs_exact_losses = job.validation is not None or options.target_loss is not None
        self.earlier_time = 0.0 if resume is None else resume.time
        self.run = self._begin() if resume is None else self._resume(resume)
        self.first_iteration = self.run.iterations

    def _prepare(self, prior: Prior) -> Objective:
        return Objective(self.job.problem, prior, self.options.frozen_mask(len(self.job.weights)))

    def _begin(self) -> Run:
        l2 = self.options.l2
        first = Prior(FIRST_L2 if isinstance(l2, str) else float(l2))
        self.objective = self._prepare(self.job.prior or first)
        weights = aligned_copy(self.job.weights)
        stepper = new_stepper(self.options, weights)
        stepper.prepare(self.objective)
        start = self._first_point(weights, stepper.needs_gradient)
        if not math.isfinite(start.value):
            raise ValueError(
                f"The loss overflows {weights.dtype} at the starting weights. Scale the data with "
                "set_scaling, or start from smaller weights."
            )
        run = Run(self.options, stepper, self.job.signature, start, start, start)
        run.record(start, self._validate(start), self._elapsed())
        return run

    def _first_point(self, weights: Array, with_gradient: bool) -> Point:
        if with_gradient or self.needs_exact_losses:
            return self.objective.at(weights, with_gradient=with_gradient)
        return self.objective.roughly_at(weights)

    def _resume(self, report: Report) -> Run:
        if report._run.signature != self.job.signature:
            raise ValueError(
                "The data has another shape than in that report, or the model has changed, so the "
                "run cannot be resumed. Start a new run without resume."
            )
        if report.stop_reason == "diverged":
            raise ValueError("That run diverged. Start a new one with a lower learning rate.")
        run = report._run.fork(self.options)
        if report.stop_reason == "validation":
            run.patience_from = run.iterations
        self.objective = self._prepare(run.point.prior)
        run.stepper.prepare(self.objective)
        with_gradient = run.stepper.needs_gradient
        if run.start.losses is None:
            loss = self.objective.roughly_at(run.start.weights).loss
        else:
            loss = self.objective.at(run.start.weights, with_gradient=False).loss
        if not math.isclose(loss, run.start.loss, rel_tol=8 * np.finfo(self.job.weights.dtype).eps):
            # Other rows of the same shape: nothing that was measured on the old ones holds.
            point = self._first_point(aligned_copy(self.job.weights), with_gradient)
            run.start_again(point, self._validate(point), self._elapsed())
        return run

    def run_to_end(self) -> Report:
        try:
            with Progress(self.options.progress, self.options.max_iter, "train") as progress:
                stop = None
                while stop is None:
                    stop = self._check() or self._iterate(progress)
            return self._finish(stop)
        except BaseException as error:
            self.job.weights[:] = self.run.best.weights
            if isinstance(error, KeyboardInterrupt):
                error.report = self._report(self.run.best, None, "Interrupted.")  # type: ignore[attr-defined]
            raise

    def _check(self) -> Stop | None:
        return stopping.check(
            self.run,
            validated=self.job.validation is not None,
            iterations=self.run.iterations - self.first_iteration,
            seconds=time.perf_counter() - self.started,
        )

    def _iterate(self, progress: Progress) -> Stop | None:
        run, callback = self.run, self.options.callback
        point = run.stepper.step(self.objective, run.point)
        if point is None:
            return stopping.stall(run)
        if self.job.problem.has_cliffs and not self.options.method.descends:
            point = self._held_back(self._exact(point))
        if self.needs_exact_losses:
            point = self._exact(point)
        validation_loss = self._validate(point)
        run.record(point, validation_loss, self._elapsed())
        if progress.wanted:
            done = run.iterations - self.first_iteration
            progress.update(done, loss=point.loss, validation=validation_loss)
        if callback is not None and not stopping.divergence(run, point):
            self.job.weights[:] = point.weights
            if callback(self._report(point, None, "Running.")):
                return Stop("callback", "the callback asked")
        return None

    def _held_back(self, point: Point) -> Point:
        """Halve a step until it no longer goes over a cliff."""
        run = self.run
        for _ in range(MOST_HALVINGS):
            if point.value <= MOST_SETBACK * run.progress[-1]:
                return point
            halfway = (run.point.weights + point.weights) / 2
            point = self.objective.at(halfway, with_gradient=run.stepper.needs_gradient)
        return run.point

    def _finish(self, stop: Stop) -> Report:
        run = self.run
        use_best = self.job.validation is not None or stop.reason == "diverged"
        use_best = use_best or self.job.problem.has_cliffs
        chosen = run.best if use_best else run.point
        if stop.reason == "converged" and chosen is not run.best:
            chosen = min(self._exact(chosen), self._exact(run.best), key=lambda point: point.value)
        # An epoch's running mean can hide a blow-up in its last batches.
        for candidate in (chosen, run.best, run.start):
            point = self._exact(candidate)
            if (diverged := stopping.divergence(run, point)) is None:
                break
            stop = diverged
        self.job.weights[:] = point.weights
        own = run.stepper.summary(self.objective, point)
        return self._report(point, stop.reason, stop.message, **own)

    def _exact(self, point: Point) -> Point:
        if point.losses is not None:
            return point
        return self.objective.at(point.weights, with_gradient=False)

    def _validate(self, point: Point) -> float | None:
        if self.job.validation is None:
            return None
        return float(self.job.validation.evaluate(point.weights, None, False)[0].sum())

    def _elapsed(self) -> float:
        return self.earlier_time + time.perf_counter() - self.started

    def _report(self, point: Point, reason: str | None, message: str, **own: Any) -> Report:
        run = self.run
        iteration = run.iterations if point is run.point else run.best_iteration
        validated = self.job.validation is not None
        return Report(
            method=self.options.method,
            iterations=run.iterations,
            loss=point.loss,
            validation_loss=run.records[iteration]["validation_loss"] if validated else None,
            best_iteration=run.best_iteration,
            l2=point.prior.l2,
            time=self._elapsed(),
            stop_reason=reason,
            message=message,
            _run=run,
            _weights=point.weights,
            **own,
        )
