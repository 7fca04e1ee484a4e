"""Time fastbp and its peers side by side, in alternating rounds, on pytest-benchmark."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import median
from time import perf_counter
from typing import Any

import pytest

from bench.jobs import Job
from bench.machine import available_cores, pinned
from bench.table import Row

SUBJECT = "fastbp"
# More rounds than this no longer steady the median.
MAX_ROUNDS = 25
# The ratio that counts as "no slower": equal work still differs by a few percent.
LEVEL = 0.95


@dataclass(frozen=True)
class Against:
    """One row of the table: fastbp should be `target` times as fast as the fastest of `peers`.

    Each peer is a function that builds its job. One that raises ImportError is skipped.
    """

    peers: Mapping[str, Callable[[], Job]]
    target: float | None = None


@dataclass(frozen=True)
class Outcome:
    """A case's rows in the table, and what each contender returned in the last round."""

    rows: list[Row]
    results: dict[str, Any]


@dataclass
class Compare:
    """The ``compare`` fixture: call it once in a test to add that case to the table."""

    benchmark: Any
    config: pytest.Config
    rows: list[Row] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)

    def __call__(
        self,
        subject: Job,
        *rivals: Against,
        calls: int = 1,
        cores: int = 1,
        limit: float | None = None,
    ) -> Outcome:
        """Measure `subject` and its rivals, and record the median of each one's rounds.

        Parameters
        ----------
        calls
            Calls per measurement, for work too short to time singly. No reset comes between them.
        cores
            The cores that the contenders may use.
        limit
            A target in seconds, for a case with no rival.
        """
        if available_cores() < cores:
            pytest.skip(f"needs {cores} cores")
        with pinned(cores):
            costs, results = self._interleave(subject, self._build(rivals), calls)
        self.benchmark.extra_info["seconds"] = costs
        seconds = {name: median(values) for name, values in costs.items()}
        case = self.benchmark.name.removeprefix("test_")
        for rival in rivals:
            times = {name: seconds.get(name) for name in rival.peers}
            self.rows.append(Row(case, seconds[SUBJECT], times, target=rival.target))
        if not rivals:
            self.rows.append(Row(case, seconds[SUBJECT], limit=limit))
        return Outcome(self.rows, results)

    def _build(self, rivals: tuple[Against, ...]) -> dict[str, Job]:
        """Return the jobs of the peers that can run, and note why the others cannot."""
        jobs = {}
        for rival in rivals:
            for name, build in rival.peers.items():
                if not re.search(self.config.getoption("peers"), name):
                    self.skipped[name] = "left out by --peers"
                    continue
                try:
                    jobs[name] = build()
                except ImportError as error:
                    self.skipped[name] = str(error)
        return jobs

    def _interleave(
        self, subject: Job, peers: dict[str, Job], calls: int
    ) -> tuple[dict[str, list[float]], dict[str, Any]]:
        """Run the peers as the set-up of each of pytest-benchmark's rounds of `subject`."""
        costs: dict[str, list[float]] = {name: [] for name in (SUBJECT, *peers)}
        results: dict[str, Any] = {}

        def record(name: str, cost: float, result: Any) -> None:
            costs[name].append(cost)
            results[name] = result

        def run_peers() -> None:
            for name, job in peers.items():
                record(name, *job.measure(calls))
            subject.reset()

        budget = float(self.config.getoption("benchmark_max_time"))
        start = perf_counter()
        for job in (subject, *peers.values()):
            job.measure(calls)
        affordable = int(budget / (perf_counter() - start))
        rounds = max(self.config.getoption("benchmark_min_rounds"), min(affordable, MAX_ROUNDS))
        self.benchmark.pedantic(
            lambda: record(SUBJECT, *subject.time(calls)), setup=run_peers, rounds=rounds
        )
        return costs, results
