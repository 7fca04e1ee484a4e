"""The search: lags, then size and penalty, then a race of the best, then all the rows."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...training.progress import Progress
from ..narx import NARX
from ..records import Record
from . import blocks
from .blocks import Block, Fold
from .consensus import consensus
from .fitting import Candidate, Fitter, iteration_work
from .structures import Structure

#: The share of the work that is spent by the end of each phase.
LAGS_SHARE, SETTINGS_SHARE, RACE_SHARES = 0.3, 0.48, (0.64, 0.85)
COMMITTEE_SHARE = 0.7
#: Rows and iterations of a first trial. More judge better; fewer leave room for more candidates.
TRIAL_ROWS = 10_000
TRIAL_ITERATIONS = 30
#: What the shorter horizons cost, in iterations at the full one.
START_ITERATIONS = 12
#: The most iterations of any later round, for each weight and in all.
ITERATIONS_PER_ROW = 0.06
MOST_ITERATIONS = 1000

SIZES = (0, 3, 6, 10, 16, 24, 36)
FIRST_SIZE = 6
SHRINKAGES = (0.1, 1.0, 10.0, 100.0)
FIRST_SHRINKAGE = 10.0
#: A candidate has at most one weight for this many measurements.
CELLS_PER_WEIGHT = 3
#: Twice the weights must lower the error by this power of two.
PARSIMONY = 0.01
#: A family of lags grows while its last member gained this much in log error on those before, or
#: is this near to the best of all.
GAIN, NEAR = 0.03, 0.1
#: The leaders whose neighbours are tried, and who enter the race.
LEADERS = 3
FINALISTS = 2
#: A committee has up to this many candidates, within this much of the best log error. Their models
#: get this many iterations on every row.
COMMITTEE, TIE, LAST_ITERATIONS = 6, 0.6, 15
#: Errors below this are rounding, and above this are failures alike.
ERROR_RANGE = (1e-20, 1e4)


@dataclass(frozen=True)
class Entry:
    """A candidate with a model for each fold."""

    candidate: Candidate
    models: list[NARX]
    #: The mean log of the held-out errors, with the price of the weights. Lower is better.
    score: float


class Search:
    def __init__(
        self,
        records: Sequence[Record],
        all_blocks: list[Block],
        fitter: Fitter,
        hidden: tuple[int, ...] | None,
        budget: float,
        seed: int | None,
        pool: Executor,
        bar: Progress,
    ) -> None:
        self.records, self.fitter, self.hidden, self.budget = records, fitter, hidden, budget
        self.pool, self.bar, self.random = pool, bar, np.random.default_rng(seed)
        self.n_rows = blocks.count_rows(all_blocks)
        self.most_weights = self.n_rows * records[0].y.shape[1] / CELLS_PER_WEIGHT
        self.folds = blocks.deal(records, all_blocks)
        self.spent = 0.0
        self.tried: dict[Candidate, Entry] = {}
        #: The best model so far, for an interrupted search.
        self.best: NARX | None = None

    def run(self, families: list[list[Structure]], threads: int) -> NARX:
        self._grow_lags(families)
        self._tune_settings()
        if len(self.folds) > 1:
            return self._combine()
        return self._race(threads)

    def _ranked(self, entries: Iterable[Entry]) -> list[Entry]:
        ranked = sorted(entries, key=lambda entry: entry.score)
        self.best = ranked[0].models[0]
        return ranked

    def _first_candidate(self, structure: Structure) -> Candidate:
        if self.hidden is not None:
            return Candidate(structure, self.hidden, FIRST_SHRINKAGE)
        for size in reversed([size for size in SIZES if size <= FIRST_SIZE]):
            candidate = Candidate(structure, (size,) if size else (), FIRST_SHRINKAGE)
            if candidate.n_weights <= self.most_weights:
                break
        return candidate

    def _grow_lags(self, families: list[list[Structure]]) -> None:
        growing = [[self._first_candidate(each) for each in family] for family in families]
        for place in range(max(map(len, growing))):
            self._try([family[place] for family in growing], LAGS_SHARE)
            best = min(entry.score for entry in self.tried.values())
            growing = [
                family
                for family in growing
                if place + 1 < len(family) and self._promises(family[: place + 1], best)
            ]
            growing.sort(key=lambda family: self.tried[family[place]].score)

    def _promises(self, family: list[Candidate], best: float) -> bool:
        if family[-1] not in self.tried:
            return False
        scores = [self.tried[candidate].score for candidate in family]
        gains = len(scores) < 3 or min(scores[-2:]) < min(scores[:-2]) - GAIN
        return gains or scores[-1] < best + NEAR

    def _resized(self, candidate: Candidate, step: int) -> Candidate:
        """The next size up or down, if there is one and the size is free."""
        if self.hidden is not None:
            return candidate
        place = min(max(SIZES.index(sum(candidate.hidden)) + step, 0), len(SIZES) - 1)
        size = SIZES[place]
        return candidate._replace(hidden=(size,) if size else ())

    def _neighbours(self, candidate: Candidate) -> list[Candidate]:
        if not candidate.hidden:
            return [self._resized(candidate, 1)]
        place = SHRINKAGES.index(candidate.shrinkage)
        penalties = SHRINKAGES[max(place - 1, 0) : place + 2]
        return [
            self._resized(candidate, 1),
            *(candidate._replace(shrinkage=each) for each in reversed(penalties)),
            self._resized(candidate, -1),
        ]

    def _tune_settings(self) -> None:
        if self.hidden is None:
            leaders = self._ranked(self.tried.values())[:LEADERS]
            self._try([each.candidate._replace(hidden=()) for each in leaders], SETTINGS_SHARE)
        while any(
            self._try(self._neighbours(leader.candidate), SETTINGS_SHARE)
            for leader in self._ranked(self.tried.values())[:LEADERS]
        ):
            pass

    def _try(self, candidates: Iterable[Candidate], share: float) -> bool:
        """Give new candidates a short trial, as far as the work allows. False if none got one."""
        folds = [fold.thinned(TRIAL_ROWS) for fold in self.folds]
        taken, planned = [], self.spent
        for candidate in dict.fromkeys(candidates):
            work = (START_ITERATIONS + TRIAL_ITERATIONS) * self._work(candidate, folds)
            fits = planned + work <= share * self.budget and not self.fitter.must_stop()
            small = candidate.n_weights <= self.most_weights or self.hidden is not None
            if candidate not in self.tried and ((fits and small) or not (self.tried or taken)):
                taken.append(Entry(candidate, [], math.inf))
                planned += work
        for entry in self._advance(taken, folds, [TRIAL_ITERATIONS] * len(taken)):
            self.tried[entry.candidate] = entry
        return bool(self._ranked(self.tried.values()) and taken)

    def _round(self, field: list[Entry], share: float) -> list[Entry]:
        """The entries after longer training, with equal work each until `share` is spent."""
        if self.fitter.must_stop():
            return []
        each = (share * self.budget - self.spent) / len(field)
        counts = [self._iterations(each / self._work(e.candidate, self.folds)) for e in field]
        return self._advance(field, self.folds, counts)

    def _race(self, threads: int) -> NARX:
        """For long records. A trial undersells a large model, so each leader races a larger one."""
        field = self._ranked(self.tried.values())[:LEADERS]
        restarts = [Entry(self._resized(entry.candidate, 1), [], math.inf) for entry in field]
        for share in RACE_SHARES:
            field = self._ranked(self._round(field + restarts, share) or field)[:FINALISTS]
            restarts = []
        winner = field[0]
        work = iteration_work(winner.candidate, self.n_rows)
        count = self._iterations((self.budget - self.spent) / work)
        return self._on_every_row(winner.candidate, winner.models[0], count, threads)

    def _combine(self) -> NARX:
        """For short records, which cannot tell the good candidates apart."""
        trials = self._ranked(self.tried.values())
        field = self._ranked(trials + self._round(trials[:LEADERS], COMMITTEE_SHARE))
        near = [entry for entry in field[:COMMITTEE] if entry.score <= field[0].score + TIE]
        if not field[0].candidate.hidden or self.fitter.must_stop():
            return self._on_every_row(field[0].candidate, field[0].models[0], TRIAL_ITERATIONS)
        tasks = [(e.candidate, model, LAST_ITERATIONS) for e in near for model in e.models]
        models = self._map(self._on_every_row, tasks)
        finalists = [(task[0], model) for task, model in zip(tasks, models, strict=True)]
        return consensus(finalists, self.records, self.fitter)

    def _on_every_row(self, candidate: Candidate, start: NARX, count: int, threads: int = 1) -> NARX:
        model, records = start.copy(), [each for each in self.records if len(each) > start.warmup]
        self.fitter.train(model, candidate.shrinkage, records, count, threads=threads)
        return model

    def _iterations(self, affordable: float) -> int:
        return int(max(1, min(affordable, ITERATIONS_PER_ROW * self.n_rows + 20, MOST_ITERATIONS)))

    def _work(self, candidate: Candidate, folds: list[Fold]) -> float:
        return sum(iteration_work(candidate, fold.n_rows) for fold in folds)

    def _advance(self, entries: list[Entry], folds: list[Fold], counts: list[int]) -> list[Entry]:
        """The entries after so many more iterations on each fold."""
        tasks = [
            (entry, number, fold, count, int(self.random.integers(2**31)))
            for entry, count in zip(entries, counts, strict=True)
            for number, fold in enumerate(folds)
        ]
        results, advanced = iter(self._map(self._fit, tasks)), []
        for entry in entries:
            models, errors, works = zip(*(next(results) for _ in folds), strict=True)
            score = np.log(np.clip(errors, *ERROR_RANGE)).mean()
            score += PARSIMONY * math.log(entry.candidate.n_weights)
            advanced.append(Entry(entry.candidate, list(models), float(score)))
            self.spent += sum(works)
        self.bar.update(min(int(100 * self.spent / self.budget), 100))
        return advanced

    def _fit(
        self, entry: Entry, number: int, fold: Fold, count: int, seed: int
    ) -> tuple[NARX, float, float]:
        """One fold's model, its held-out error and the work that it took."""
        candidate = entry.candidate
        kept, held = fold.sides(candidate.structure.warmup)
        if entry.models:
            model, done = entry.models[number].copy(), 0
        else:
            model, done = self.fitter.start(candidate, kept, seed), START_ITERATIONS
        done += self.fitter.train(model, candidate.shrinkage, kept, count)
        return model, self.fitter.error(model, held), done * self._work(candidate, [fold])

    def _map(self, function: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]) -> list[Any]:
        def quietly(task: tuple[Any, ...]) -> Any:
            with np.errstate(all="ignore"):
                return function(*task)

        return list(self.pool.map(quietly, tasks))
