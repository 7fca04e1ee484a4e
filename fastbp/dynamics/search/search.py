"""The search: lags, then size and penalty, then a race of the best, then all the rows."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...training.progress import Progress
from ..narx import NARX
from ..records import Record
from . import blocks
from .blocks import Block, Fold
from .consensus import consensus
from .fitting import Candidate, Fitter, Trainee, iteration_work
from .growing import thickened
from .structures import Structure


class Plan(NamedTuple):
    """How a search spends its work."""

    #: The share that is spent once the lags, and then the settings, are chosen.
    lags: float
    settings: float
    #: The share of each later round.
    rounds: tuple[float, ...]
    #: Of a first trial. More judge better; fewer leave room for more candidates.
    iterations: int
    #: Log errors this near are as good as equal.
    tie: float
    #: The first one to try, and what a tenth of it must gain in log error. Held-out blocks that
    #: lie between training rows hide some overfitting, the more so the shorter they are.
    shrinkage: float
    caution: float


#: Short records give noisy scores, so they need many candidates. Long ones need long training.
SHORT = Plan(0.5, 0.7, (0.1,), iterations=25, tie=0.7, shrinkage=30, caution=0.2)
LONG = Plan(0.3, 0.45, (0.1, 0.12, 0.12, 0.12), iterations=45, tie=0.2, shrinkage=3, caution=0)
#: The most that the last training on every row may take.
LAST_SHARE = 0.2
#: The most that one trial may take: this share of the work, or this many times the first trial.
TRIAL_SHARE, TRIAL_GROWTH = 0.08, 2.5
#: The most rows of a first trial.
TRIAL_ROWS = 10_000
#: What the shorter horizons cost, in iterations at the full one.
START_ITERATIONS = 12
#: The most iterations of any later round, for each row and in all.
ITERATIONS_PER_ROW = 0.06
MOST_ITERATIONS = 1000

SIZES = (0, 3, 6, 10, 16, 24, 36)
FIRST_SIZE = 6
SHRINKAGES = (0.3, 3.0, 30.0, 300.0)
#: A candidate has at most one weight for this many measurements.
CELLS_PER_WEIGHT = 3
#: Twice the weights must lower the error by this power of two.
PARSIMONY = 0.01
#: A family of lags grows while it ties with the best, or gains this much in log error.
GAIN = 0.03
#: The leaders whose neighbours are tried, and who enter the race.
LEADERS = 3
FINALISTS = 2
#: A committee has up to this many candidates, whose models get so many iterations on every row.
COMMITTEE, LAST_ITERATIONS = 8, 12
#: Errors below this are rounding, and above this are failures alike.
ERROR_RANGE = (1e-20, 1e4)


class Freedom(NamedTuple):
    """The lags that may be chosen, or None where they are given; and any given layers."""

    input_lags: range | None
    output_lags: range | None
    hidden: tuple[int, ...] | None


@dataclass(frozen=True)
class Entry:
    """A candidate with a model for each fold."""

    candidate: Candidate
    #: Empty before the first trial; those of a smaller candidate before it has grown.
    trainees: list[Trainee]
    #: The mean log of the held-out errors, with the price of the weights. Lower is better.
    score: float


class Search:
    def __init__(
        self,
        records: Sequence[Record],
        all_blocks: list[Block],
        fitter: Fitter,
        freedom: Freedom,
        budget: float,
        seed: int | None,
        pool: Executor,
        bar: Progress,
    ) -> None:
        self.records, self.fitter, self.budget = records, fitter, budget
        self.freedom, self.hidden = freedom, freedom.hidden
        self.pool, self.bar, self.random = pool, bar, np.random.default_rng(seed)
        self.n_rows = blocks.count_rows(all_blocks)
        self.most_weights = self.n_rows * records[0].y.shape[1] / CELLS_PER_WEIGHT
        self.folds = blocks.deal(records, all_blocks)
        self.plan = SHORT if len(self.folds) > 1 else LONG
        self.spent = self.most_trial = 0.0
        self.tried: dict[Candidate, Entry] = {}
        #: The best model so far, for an interrupted search.
        self.best: NARX | None = None

    def run(self, families: list[list[Structure]], threads: int) -> NARX:
        self._grow_lags(families)
        self._tune_settings()
        if self.plan is SHORT:
            return self._combine()
        return self._race(threads)

    def _ranked(self, entries: Iterable[Entry]) -> list[Entry]:
        ranked = sorted(entries, key=lambda entry: entry.score)
        self.best = ranked[0].trainees[0].model
        return ranked

    def _diverse(self, entries: Iterable[Entry]) -> list[Entry]:
        """The best entry of each structure, ranked."""
        ranked = reversed(self._ranked(entries))
        return self._ranked({entry.candidate.structure: entry for entry in ranked}.values())

    def _first_candidate(self, structure: Structure) -> Candidate:
        shrinkage = self.plan.shrinkage
        if self.hidden is not None:
            return Candidate(structure, self.hidden, shrinkage)
        for size in reversed([size for size in SIZES if size <= FIRST_SIZE]):
            candidate = Candidate(structure, (size,) if size else (), shrinkage)
            if candidate.n_weights <= self.most_weights:
                break
        return candidate

    def _grow_lags(self, families: list[list[Structure]]) -> None:
        growing = [[self._first_candidate(each) for each in family] for family in families]
        for place in range(max(map(len, growing))):
            self._try([family[place] for family in growing], self.plan.lags)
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
        return gains or scores[-1] < best + self.plan.tie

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
        first = next(iter(self.tried))
        # A chaotic series looks like noise at first, and so does an even function on a short
        # record. A strong penalty would keep them so.
        gentle = first._replace(shrinkage=SHRINKAGES[0])
        if not first.structure.input_lags:
            self._try([gentle], self.plan.settings)
        if self.hidden is None:
            leaders = self._ranked(self.tried.values())[:LEADERS]
            self._try([each.candidate._replace(hidden=()) for each in leaders], self.plan.settings)
            if not self._ranked(self.tried.values())[0].candidate.hidden:
                self._try([gentle], self.plan.settings)
        while any(
            self._try(self._neighbours(leader.candidate), self.plan.settings)
            for leader in self._ranked(self.tried.values())[:LEADERS]
        ):
            pass

    def _try(self, candidates: Iterable[Candidate], share: float) -> bool:
        """Give new candidates a short trial, as far as the work allows. False if none got one."""
        folds = [fold.thinned(TRIAL_ROWS) for fold in self.folds]
        count = self.plan.iterations
        taken: list[Entry] = []
        planned = self.spent
        for candidate in dict.fromkeys(candidates):
            work = (START_ITERATIONS + count) * self._work(candidate, folds)
            self.most_trial = self.most_trial or max(TRIAL_SHARE * self.budget, TRIAL_GROWTH * work)
            fits = work <= min(share * self.budget - planned, self.most_trial)
            fits = fits and not self.fitter.must_stop()
            small = candidate.n_weights <= self.most_weights or self.hidden is not None
            if candidate not in self.tried and ((fits and small) or not (self.tried or taken)):
                taken.append(Entry(candidate, [], math.inf))
                planned += work
        for entry in self._advance(taken, folds, [count] * len(taken)):
            self.tried[entry.candidate] = entry
        return bool(self._ranked(self.tried.values()) and taken)

    def _round(self, field: list[Entry], share: float) -> list[Entry]:
        """The entries after longer training, which divides `share` of the work equally."""
        if self.fitter.must_stop():
            return []
        each = share * self.budget / len(field)
        counts = [self._iterations(each / self._work(e.candidate, self.folds)) for e in field]
        return self._advance(field, self.folds, counts)

    def _larger(self, entry: Entry) -> list[Entry]:
        """The entry with more units, and with more lags."""
        candidate = entry.candidate
        if len(candidate.hidden) != 1:
            return []
        lags = (
            own if allowed is None else thickened(own, allowed)
            for own, allowed in zip(candidate.structure, self.freedom[:2], strict=True)
        )
        return [
            Entry(larger, entry.trainees, math.inf)
            for larger in (
                self._resized(candidate, 1),
                candidate._replace(structure=Structure(*lags)),
            )
            if candidate.n_weights < larger.n_weights <= self.most_weights
        ]

    def _race(self, threads: int) -> NARX:
        """For long records. A trial undersells a large model, so the leader keeps growing."""
        field = self._diverse(self.tried.values())[:LEADERS]
        entrants = [*field, Entry(field[0].candidate, [], math.inf)]
        for share in self.plan.rounds:
            field = self._ranked(self._round(entrants, share) + field[:1])
            entrants = field[:FINALISTS] + self._larger(field[0])
        winner = field[0].trainees[0]
        work = iteration_work(winner.candidate, self.n_rows)
        count = self._iterations(min(self.budget - self.spent, LAST_SHARE * self.budget) / work)
        return self._on_every_row(winner, count, threads).model

    def _combine(self) -> NARX:
        """For short records, which cannot tell the good candidates apart."""
        trials = self._ranked(self.tried.values())
        field = self._diverse(trials + self._round(trials[:LEADERS], *self.plan.rounds))
        if not field[0].candidate.hidden or self.fitter.must_stop():
            return self._on_every_row(field[0].trainees[0], self.plan.iterations).model
        # The very best score is partly luck, so ties are measured from the two best.
        most = np.mean([entry.score for entry in field[:2]]) + self.plan.tie
        near = [entry for entry in field[:COMMITTEE] if entry.score <= most]
        tasks = [(trainee, LAST_ITERATIONS) for entry in near for trainee in entry.trainees]
        return consensus(self._map(self._on_every_row, tasks), self.records, self.fitter, self._map)

    def _on_every_row(self, start: Trainee, count: int, threads: int = 1) -> Trainee:
        trainee = start.copy()
        records = [record for record in self.records if len(record) > start.model.warmup]
        self.fitter.train(trainee, records, count, threads=threads)
        return trainee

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
            trainees, errors, works = zip(*(next(results) for _ in folds), strict=True)
            score = np.log(np.clip(errors, *ERROR_RANGE)).mean()
            score += PARSIMONY * math.log(entry.candidate.n_weights)
            score -= self.plan.caution * math.log10(entry.candidate.shrinkage)
            advanced.append(Entry(entry.candidate, list(trainees), float(score)))
            self.spent += sum(works)
        self.bar.update(min(int(100 * self.spent / self.budget), 100))
        return advanced

    def _fit(
        self, entry: Entry, number: int, fold: Fold, count: int, seed: int
    ) -> tuple[Trainee, float, float]:
        """One fold's model, its held-out error and the work that it took."""
        candidate = entry.candidate
        kept, held = fold.sides(candidate.structure.warmup)
        if not entry.trainees:
            trainee, done = self.fitter.start(candidate, kept, seed), START_ITERATIONS
        elif entry.trainees[number].candidate == candidate:
            trainee, done = entry.trainees[number].copy(), 0
        else:
            trainee, done = self.fitter.grow(entry.trainees[number], candidate, seed), 0
        done += self.fitter.train(trainee, kept, count)
        return trainee, self.fitter.error(trainee.model, held), done * self._work(candidate, [fold])

    def _map(self, function: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]) -> list[Any]:
        def quietly(task: tuple[Any, ...]) -> Any:
            with np.errstate(all="ignore"):
                return function(*task)

        return list(self.pool.map(quietly, tasks))
