"""A job is one contender's work in one case, ready to be timed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any


def _per_iteration(seconds: float, result: Any) -> float:
    return seconds / int(getattr(result, "iterations", 1))


@dataclass(frozen=True)
class Job:
    """A timed call.

    Attributes
    ----------
    run
        The work, finished when the call returns.
    reset
        Called before each measurement, off the clock.
    cost
        The figure to report, from the seconds that `run` took and its result. By default the
        seconds, divided by the result's ``iterations`` where it has them.
    """

    run: Callable[[], Any]
    reset: Callable[[], object] = lambda: None
    cost: Callable[[float, Any], float] = _per_iteration

    def time(self, calls: int = 1) -> tuple[float, Any]:
        """Return the cost and result of `run`, averaged over `calls` calls, with no reset."""
        run = self.run
        start = perf_counter()
        for _ in range(calls):
            result = run()
        return self.cost((perf_counter() - start) / calls, result), result

    def measure(self, calls: int = 1) -> tuple[float, Any]:
        """Reset, then time."""
        self.reset()
        return self.time(calls)

    def scaled(self, factor: float) -> "Job":
        """Report `factor` times the cost, to stand for a job that is so much larger."""
        return replace(self, cost=lambda seconds, result: factor * self.cost(seconds, result))

    def whole(self) -> "Job":
        """Report the time of the whole call instead of one iteration's."""
        return replace(self, cost=lambda seconds, _: seconds)


def fastest(variants: Iterable[Job], *, tries: int = 3, calls: int = 1) -> Job:
    """Tune a peer on this machine: keep the variant with the lowest cost in any try."""
    return min(variants, key=lambda job: min(job.measure(calls)[0] for _ in range(tries)))
