"""A regression with nothing to search: its members are trained now, and assessed on first need."""

import math
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import pairwise

from .._blas import one_blas_thread
from .._core.runtime import count_threads
from .._ensemble import Ensemble
from ..training.progress import Progress
from ..uncertainty.assessment import Assessment, Deferred
from .account import describe
from .assembly import Assembly, Member, loss_limit
from .folds import make_folds
from .recipe import Recipe, Trained
from .sample import Sample
from .search import Given, Search
from .trials import Trainer, Trial
from .workers import Workers

#: The model keeps its copy of the rows until it is assessed, so larger ones are assessed at once.
MOST_BYTES = 32 * 10**6
#: Rows times weights times iterations that take no time worth a thread to watch for Ctrl-C.
BRIEF_WORK = 1e8


def can_wait(sample: Sample, given: Given) -> bool:
    """A classifier cannot: its calibration is part of its weights."""
    small = sample.data.X.nbytes + sample.data.y.nbytes <= MOST_BYTES
    return given.is_complete and sample.classes is None and small


@dataclass
class Direct:
    trainer: Trainer
    given: Given
    size: int
    exact_size: bool
    #: As the user gave it, since what None allows may change before the assessment.
    threads: int | None
    progress: bool | str
    starts: dict[int, Trained] = field(default_factory=dict)

    def __post_init__(self) -> None:
        given, sample = self.given, self.trainer.sample
        assert given.hidden is not None and given.activation is not None
        assert given.method is not None and given.l2 is not None
        self.trial = Trial(Recipe(given.hidden, given.activation, given.method, given.l2), 0)
        sizes = [sample.n_inputs, *given.hidden, sample.n_outputs]
        work = self.size * len(sample.data) * sum(a * b for a, b in pairwise(sizes))
        self.trainer.workers.brief = work * (self.trainer.max_iter or math.inf) < BRIEF_WORK

    @property
    def has_result(self) -> bool:
        return bool(self.starts)

    def to_end(self) -> Ensemble:
        """Train every member on all rows, and one more start for each that is stuck."""
        trainer, trial = self.trainer, self.trial
        count = 1 if trial.recipe.is_convex else self.size

        def job(slot: int, threads: int) -> None:
            seed = trainer.seed_of(trial, slot)
            self.starts[slot] = trainer.train(trial.recipe, None, seed, threads)
            trainer.workers.done = min(len(self.starts) / count, 1)

        trainer.workers.run(job, range(count))
        trainer.workers.run(job, range(count, 2 * count - len(self._sound())))
        return self.finish()

    def _sound(self) -> list[Trained]:
        starts = [self.starts[slot] for slot in sorted(self.starts)]
        limit = loss_limit(starts)
        return [start for start in starts if start.loss <= limit]

    def finish(self) -> Ensemble:
        kept = self._sound()[: self.size]
        if self.exact_size and self.trial.recipe.is_convex:
            kept += [replace(kept[0], net=kept[0].net.copy()) for _ in range(self.size - 1)]
        elif self.exact_size and len(kept) < self.size:
            kept = sorted(self.starts.values(), key=lambda start: start.loss)[: self.size]
        model = Ensemble._of([start.net for start in kept])
        model._iterations = max(start.iterations for start in kept)
        model._assessed = Deferred(lambda: self._assess(kept))
        return model

    def _assess(self, kept: list[Trained]) -> Assessment:
        """Train the recipe on the folds, as if it had been searched for."""
        first = self.trainer
        with one_blas_thread(), Progress(self.progress, 100, "assess") as bar:
            workers = Workers(count_threads(self.threads), time.perf_counter(), None, bar)
            workers.brief = first.workers.brief
            trainer = replace(first, folds=make_folds(first.sample, first.seed), workers=workers)
            search = Search(trainer, self.given, self.size)
            trial = search.attempt(self.trial.recipe)
            assembly = Assembly(trainer, Counter({trial: self.size}), exact_size=True)
            assessment = assembly.assess(
                [Member(trial, start, has_all_rows=True) for start in kept]
            )
            assembly.n_dropped = max(0, len(self.starts) - len(kept))
            workers.stopped = workers.cut_short = first.workers.stopped
            return replace(assessment, account=describe(search, assembly))
