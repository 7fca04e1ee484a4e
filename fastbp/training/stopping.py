"""Every rule that ends a run. Each message quotes the value and the threshold."""

import math
from typing import NamedTuple

from .._core.vectors import norm
from .objective import Point, epsilon
from .run import Run

#: A loss this many times the starting one, or this many times 1, has diverged.
BLOW_UP = 100.0
#: So has a bounded loss that never fell, and settles at this many times its start, unless it is
#: still too low to be more than a good fit shaken by mini-batches.
STUCK_ABOVE, POOR_LOSS = 1.2, 0.05


class Stop(NamedTuple):
    reason: str
    message: str


def divergence(run: Run, point: Point) -> Stop | None:
    return None if point.loss <= BLOW_UP * max(run.start.loss, 1.0) else _diverged(run, point)


def _diverged(run: Run, point: Point) -> Stop:
    return Stop(
        "diverged",
        f"the loss went from {run.start.loss:.3g} to {point.loss:.3g}. The model keeps its best "
        "earlier weights. Lower the learning rate, or scale the data with set_scaling",
    )


def _convergence(run: Run) -> Stop | None:
    tol, window = run.options.tol, run.options.method.window
    if run.point.slope is not None and not run.stepper.changes_objective:
        flat = tol * tol * min(1.0, norm(run.start.gradient))
        if (steepest := norm(run.point.gradient)) <= flat:
            return Stop("converged", f"the gradient {steepest:.1e} is within {flat:.1e}")
    recent = run.progress[-window - 1 :]
    if len(recent) <= window or run.stepper.gaining_pace:
        return None
    if (change := max(recent) - min(recent)) <= tol * abs(recent[-1]):
        never_fell = not run.options.method.descends and recent[-1] >= run.start.value
        if never_fell and run.point.loss > max(STUCK_ABOVE * run.start.loss, POOR_LOSS):
            return _diverged(run, run.point)
        return Stop(
            "converged",
            f"in {window} iterations the objective {recent[-1]:.3g} fell by {change:.1e}, which "
            f"is within {tol:g} of it",
        )
    return None


def check(run: Run, *, validated: bool, iterations: int, seconds: float) -> Stop | None:
    """Whether to stop before another step. `iterations` and `seconds` count this call's."""
    options, loss = run.options, run.point.loss
    may_recover = options.method.recovers and math.isfinite(loss)
    if not may_recover and (stop := divergence(run, run.point)):
        return stop
    if options.target_loss is not None and loss <= options.target_loss:
        return Stop("target_loss", f"the loss {loss:.3g} is within {options.target_loss:g}")
    if validated and run.iterations - run.patience_from >= options.patience:
        return Stop("validation", f"no better validation loss in {options.patience} iterations")
    if options.tol and (stop := _convergence(run)):
        return stop
    if iterations >= options.max_iter:
        return Stop("max_iter", f"max_iter={options.max_iter} was reached")
    if options.max_time is not None and seconds >= options.max_time:
        return Stop("max_time", f"{seconds:.3g} s passed, and max_time is {options.max_time:g}")
    return None


def stall(run: Run) -> Stop:
    """No step helps. That is convergence if the gradient is as small as the dtype can tell."""
    steepest = norm(run.point.gradient)
    flat = max(run.options.tol, 10 * epsilon(run.point) ** 0.5)
    message = f"no step lowers the objective, and the gradient is {steepest:.1e}"
    return Stop("converged" if run.options.tol > 0 and steepest <= flat else "stalled", message)
