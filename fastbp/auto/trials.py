"""Recipes trained on the folds, with their held-out predictions."""

from dataclasses import dataclass, field

import numpy as np

from .._types import Array
from .folds import Fold
from .recipe import Recipe, Trained, train_network
from .sample import Sample
from .workers import Workers

#: Two restarts on a fold are the fewest that tell an ensemble's error from a single network's.
RESTARTS = 2


@dataclass(eq=False)
class Trial:
    """Slot s is restart ``s % RESTARTS`` on fold ``s // RESTARTS``, wrapping round the folds."""

    recipe: Recipe
    number: int
    starts: dict[int, Trained] = field(default_factory=dict)
    #: Scaled outputs or probabilities on the slot's held-out rows.
    outputs: dict[int, Array] = field(default_factory=dict)

    @property
    def n_folds(self) -> int:
        """How many of the first folds have all their restarts."""
        first_gap = min(set(range(len(self.starts) + 1)) - self.starts.keys())
        return first_gap // RESTARTS

    @property
    def l2(self) -> float:
        """The penalty, as given or as the evidence typically chose it."""
        return float(np.median([start.prior.l2 for start in self.starts.values()]))

    def held_outputs(self, n_folds: int) -> Array:
        """Of shape (RESTARTS, held-out rows of the first folds, n_outputs)."""
        slots = np.arange(n_folds * RESTARTS).reshape(n_folds, RESTARTS).T
        return np.array([np.concatenate([self.outputs[slot] for slot in row]) for row in slots])


@dataclass
class Trainer:
    sample: Sample
    folds: list[Fold]
    workers: Workers
    max_iter: int | None
    seed: int

    def held_rows(self, n_folds: int) -> Array:
        return np.concatenate([fold.held for fold in self.folds[:n_folds]])

    def fold_of(self, slot: int) -> Fold:
        return self.folds[slot // RESTARTS % len(self.folds)]

    def train(
        self, recipe: Recipe, fold: Fold | None, start: Trained | int, threads: int
    ) -> Trained:
        """On a fold's training rows, or on all rows."""
        return train_network(
            recipe,
            self.sample,
            self.sample.data if fold is None else fold.training,
            start,
            max_iter=self.max_iter,
            out_of_time=self.workers.out_of_time,
            threads=threads,
        )

    def seed_of(self, trial: Trial, slot: int) -> int:
        return int(np.random.SeedSequence([self.seed, trial.number, slot]).generate_state(1)[0])

    def fill(self, wanted: dict[Trial, int], *, required: bool = False) -> None:
        """Train each trial's first slots. Those that time cuts short count only if `required`."""

        def job(item: tuple[Trial, int], threads: int) -> None:
            trial, slot = item
            if not required and self.workers.out_of_time():
                return
            fold = self.fold_of(slot)
            trained = self.train(trial.recipe, fold, self.seed_of(trial, slot), threads)
            if required or not self.workers.out_of_time():
                predicted = trained.net.predict(self.sample.data.X[fold.held], threads=threads)
                for same in range(slot, slot + (RESTARTS if trial.recipe.is_convex else 1)):
                    trial.outputs[same] = self.sample.scaled(predicted)
                    trial.starts[same] = trained

        items = [
            (trial, slot)
            for trial, count in wanted.items()
            for slot in range(0, count, RESTARTS if trial.recipe.is_convex else 1)
            if slot not in trial.starts
        ]
        self.workers.run(job, items)
