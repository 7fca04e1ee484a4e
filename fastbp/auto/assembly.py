"""From the chosen recipes to an Ensemble: more restarts, calibration, and training on all rows."""

import sys
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from .._ensemble import Ensemble
from .._network import Network
from .._types import Array
from ..uncertainty.assessment import Assessment
from ..uncertainty.coverage import Coverage
from ..uncertainty.spread import Draws, Spread, model_variance
from .calibration import HeldOut, calibrate_sharpness, calibrate_spread
from .folds import MOST_HELD
from .laplace import draw_weights
from .recipe import Trained
from .scoring import SMALLEST_ERROR, Scores
from .search import SEARCH_SHARE
from .trials import RESTARTS, Trainer, Trial

#: A restart whose training loss is this many times the better ones' is stuck, and is dropped.
STUCK = 3.0
#: The draws of weights in a whole ensemble. They estimate a deviation to about a tenth.
DRAWS = 48
#: On data with little noise, more training still lowers the error after calibration. The variance
#: follows the training loss down, but to no less than this share.
MOST_PROGRESS = 0.25
#: With `max_time`, the share of it by which each stage ends.
RESTARTS_END, CALIBRATION_END, TRAINING_END = 0.6, 0.7, 0.9


@dataclass
class Member:
    trial: Trial
    trained: Trained
    #: How often it stands in the ensemble; more than once only if restarts cannot differ.
    copies: int = 1
    draws: Draws | None = None
    has_all_rows: bool = False
    #: Its training loss on all rows, over that on its fold.
    progress: float = 1.0


class Assembly:
    """Each stage keeps what it has finished, so `finish` can be called again after Ctrl-C."""

    def __init__(self, trainer: Trainer, counts: Counter[Trial], *, exact_size: bool) -> None:
        self.trainer, self.sample, self.workers = trainer, trainer.sample, trainer.workers
        self.counts, self.exact_size = counts, exact_size
        self.members: list[Member] = []
        self.kept: list[Member] = []
        self.n_dropped = 0
        self.spread: Spread | None = None
        self.sharpness: float | None = None
        #: Each output's held-out mean squared error, in scaled units.
        self.noise: Array | None = None

    def finish(self) -> tuple[Ensemble, Assessment]:
        if not self.members:
            self.workers.allow(RESTARTS_END)
            self._restart()
            self._take_members()
        self.workers.allow(CALIBRATION_END)
        coverage = Coverage.of(self.sample.data.X)
        if self.trainer.folds and self.spread is None and self.sharpness is None:
            self._calibrate()
        self.workers.allow(TRAINING_END)
        self.workers.run(self._use_all_rows, [m for m in self.members if not m.has_all_rows])
        self.kept = kept = self._survivors()
        model = Ensemble._of([self._published(m.trained.net) for m in kept], self.sample.classes)
        model._iterations = max(member.trained.iterations for member in kept)
        progress = float(np.clip(np.mean([m.progress for m in kept]), MOST_PROGRESS, 1))
        return model, Assessment(self._kept_spread(progress), coverage)

    def assess(self, members: list[Member]) -> Assessment:
        """For a regression's members that were trained on all rows, apart from the folds."""
        self.members = self.kept = members
        coverage = Coverage.of(self.sample.data.X)
        if not self.trainer.folds:
            return Assessment(None, coverage)
        self._restart(most=RESTARTS * len(self.trainer.folds))
        self._calibrate()
        self.workers.run(self._draw, members)
        # The folds cannot show that these members are stuck, but their own residuals can.
        rows = np.arange(min(len(self.sample.data), MOST_HELD))
        targets, weights = self.sample.cells(rows)
        nets = [member.trained.net for member in members]
        fitted = model_variance(nets, [None] * len(nets), self.sample.data.X[rows], 1)[0]
        errors = (weights * (fitted - targets) ** 2).sum(axis=0) / weights.sum(axis=0).clip(1e-300)
        return Assessment(self._kept_spread(np.maximum(errors / self.noise, 1)), coverage)

    def _kept_spread(self, factor: Array | float) -> Spread | None:
        if self.spread is None:
            return None
        draws = [member.draws for member in self.kept]
        return replace(self.spread, draws=draws, mixture=self.spread.mixture * factor)

    def _restart(self, most: int = sys.maxsize) -> None:
        """Train more starts than there are places."""
        if folds := self.trainer.folds:
            self.trainer.fill(
                {
                    trial: min(most, RESTARTS * (len(folds) if trial.recipe.is_convex else pairs))
                    for trial, count in self.counts.items()
                    if (pairs := -(-count // RESTARTS) + (count > 4))
                }
            )

    def _take_members(self) -> None:
        """Give the places to the sound starts."""
        members = []
        for trial, count in self.counts.items():
            starts = [trial.starts[slot] for slot in sorted(trial.starts)]
            if trial.recipe.is_convex:
                alone = len(self.counts) == 1 and not self.exact_size
                members.append(Member(trial, starts[0], 1 if alone else count))
                continue
            limit = loss_limit(starts)
            starts.sort(key=lambda start: max(start.loss, limit))
            self.n_dropped += sum(start.loss > limit for start in starts[count:])
            members += [Member(trial, start) for start in starts[:count]]
        self.members = members

    def _use_all_rows(self, member: Member, threads: int) -> None:
        if self.workers.out_of_time():
            return
        trained = self.trainer.train(member.trial.recipe, None, member.trained, threads)
        member.progress = (trained.loss + SMALLEST_ERROR) / (member.trained.loss + SMALLEST_ERROR)
        member.trained, member.has_all_rows = trained, True
        self._draw(member, threads)
        self.workers.done += (1 - SEARCH_SHARE) / len(self.members)

    def _draw(self, member: Member, threads: int) -> None:
        if self.noise is not None and not self.workers.stopped:
            count = -(-DRAWS // sum(m.copies for m in self.members))
            place = [m is member for m in self.members].index(True)
            seed, data = self.trainer.seed_of(member.trial, place), self.sample.data
            member.draws = draw_weights(member.trained, data, self.noise, count, seed, threads)

    def _survivors(self) -> list[Member]:
        kept = []
        for trial in self.counts:
            members = [member for member in self.members if member.trial is trial]
            limit = np.inf if self.exact_size else loss_limit([m.trained for m in members])
            kept += [m for m in members if m.trained.loss <= limit for _ in range(m.copies)]
            self.n_dropped += sum(m.trained.loss > limit for m in members)
        return kept

    def _calibrate(self) -> None:
        trainer, size = self.trainer, sum(self.counts.values())
        n_folds = min(len(trainer.folds), *(trial.n_folds for trial in self.counts))
        scores = Scores(trainer, list(self.counts), n_folds, size)
        if self.sample.classes is None:
            self.noise = scores.output_errors(self.counts)
            self.spread = self._calibrate_spread(scores, n_folds)
            return
        outputs = [p for trial in self.counts for p in trial.held_outputs(n_folds)]
        shares = np.repeat(list(self.counts.values()), RESTARTS) / (RESTARTS * size)
        self.sharpness = calibrate_sharpness(
            outputs, shares.tolist(), scores.targets, scores.weights, self.sample.output
        )

    def _calibrate_spread(self, scores: Scores, n_folds: int) -> Spread:
        trainer, sample, noise = self.trainer, self.sample, scores.output_errors(self.counts)
        restarts = min(RESTARTS, len(self.members))
        variances: dict[int, Array] = {}

        def job(number: int, threads: int) -> None:
            fold = trainer.folds[number]
            slots = range(number * RESTARTS, number * RESTARTS + restarts)
            starts = [trial.starts[slot] for trial in self.counts for slot in slots]
            count = -(-DRAWS // len(starts))
            draws = [
                None
                if self.workers.out_of_time()
                else draw_weights(start, fold.training, noise, count, place, threads)
                for place, start in enumerate(starts)
            ]
            nets = [start.net for start in starts]
            variances[number] = model_variance(nets, draws, sample.data.X[fold.held], threads)[1]

        self.workers.run(job, range(n_folds))
        rows, mean = trainer.held_rows(n_folds), scores.mean(self.counts)
        held = HeldOut(
            sample.data.X[rows],
            mean,
            np.concatenate([variances[number] for number in range(n_folds)]),
            scores.targets - mean,
            scores.weights,
            (sample.points if sample.groups is None else sample.groups)[rows],
        )
        spread = calibrate_spread(held, self.workers.out_of_time, trainer.seed)
        # The residuals are those of pairs of restarts, and the ensemble has another size.
        of_pairs = (held.weights * held.residuals**2).sum(axis=0)
        ratio = np.divide(noise, of_pairs, out=np.ones(len(noise)), where=of_pairs > noise / 10)
        return replace(spread, mixture=spread.mixture * ratio)

    def _published(self, trained: Network) -> Network:
        """With the calibration in its last layer, and one output for each class."""
        net = trained.copy()
        last = net.weights[-(net.sizes[-2] + 1) * net.n_outputs :]
        last *= self.sharpness or 1.0
        if not self.sample.is_binary:
            return net
        state = net.__getstate__()
        both = np.column_stack([-last / 2, last / 2]).ravel()
        state["weights"] = np.concatenate([net.weights[: -len(last)], both])
        state["scaling"] |= {"y_offset": np.zeros(2), "y_scale": np.ones(2)}
        return Network._from_state(state | {"sizes": (*net.sizes[:-1], 2), "output": "softmax"})


def loss_limit(starts: list[Trained]) -> float:
    """The training loss above which a start is stuck."""
    losses = sorted(start.loss for start in starts)
    return STUCK * float(np.interp(0.4 * (len(losses) - 1), range(len(losses)), losses))
