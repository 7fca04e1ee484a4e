"""The search for a recipe: one change at a time, kept if it lowers the held-out error."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..training.methods import LM, Method, read_method
from .recipe import LM_ITERATIONS, PASSES, Recipe, affordable_iterations, new_network
from .scoring import Scores, robust_deviation
from .sizing import FEWEST_UNITS, allowance, rows_to_compare, suggest_hidden
from .trials import RESTARTS, Trainer, Trial

#: A change must lower the squared error by this share to be kept, or by this many rows' worth.
GAIN, GAIN_IN_ROWS = 0.01, 3
#: A change goes no further if its error on the first fold is this many times its rival's, and
#: worse by this many standard errors. Another kind of network has more room, to be developed.
BEHIND, FAR_BEHIND, SURELY = 1.12, 1.5, 1.2
#: Each step of the penalty multiplies or divides it by this.
L2_STEP = 5.0
#: The penalty from which the search starts where the evidence has given none.
FIRST_L2 = 0.1
#: Adam is cheap, and does best with many more units than it needs.
ADAM_UNITS = 64
MOST_UNITS = 512
#: With fewer rows than this, Adam's large networks are not worth a try beside LM's.
ADAM_ROWS = 100
#: On more rows than this, Adam's classifiers are as good as LM's and several times quicker.
LM_CLASS_ROWS = 3000
#: The noise on a classifier's inputs, in their deviations, and the most rows that still need it.
JITTER, JITTER_ROWS = 0.15, 50_000
#: A narrow two-layer network is widened if its error is within this factor of the best.
NEAR = 1.25
#: Residuals this many times heavier in the tails than a normal's suggest Huber's loss.
HEAVY_TAILS = 1.5
#: The share of a fit that the search takes, and its usual number of trials, for the progress bar.
SEARCH_SHARE, USUAL_TRIALS = 0.75, 14


@dataclass(frozen=True)
class Given:
    """What the user chose. None leaves it to the search."""

    hidden: tuple[int, ...] | None
    activation: str | tuple[str, ...] | None
    method: str | Method | None
    l2: float | str | None

    @property
    def is_complete(self) -> bool:
        return all(value is not None for value in vars(self).values())


class Search:
    def __init__(self, trainer: Trainer, given: Given, size: int) -> None:
        self.trainer, self.sample, self.given, self.size = trainer, trainer.sample, given, size
        self.trials: list[Trial] = []
        totals = np.cumsum([len(fold.held) for fold in trainer.folds])
        enough = 1 + int(np.searchsorted(totals, rows_to_compare(len(self.sample.data))))
        self.n_folds = min(enough, len(totals))
        self.gain = max(GAIN, GAIN_IN_ROWS / totals[self.n_folds - 1]) if len(totals) else GAIN
        self._scores: Scores | None = None

    @property
    def finished(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.n_folds >= self.n_folds]

    @property
    def scores(self) -> Scores:
        if self._scores is None or list(self._scores.means) != self.finished:
            self._scores = Scores(self.trainer, self.finished, self.n_folds, self.size)
        return self._scores

    def first_recipe(self) -> Recipe:
        hidden, sample = self.given.hidden, self.sample
        recipe = Recipe(hidden, self.given.activation or "tanh")
        if hidden is not None:
            return self._sized(recipe, hidden)
        units = suggest_hidden(len(sample.data), sample.n_inputs, sample.n_outputs)
        # Two units are too few to learn from, and the penalty switches spare ones off.
        units = min(max(units, FEWEST_UNITS // 2), ADAM_UNITS)
        while units > FEWEST_UNITS and not self._suits_lm((units,)):
            units = max(units * 3 // 4, FEWEST_UNITS)
        if not self._suits_lm((units,)) and not self._must_use_lm:
            units = ADAM_UNITS
        return self._sized(recipe, (units,))

    def run(self) -> None:
        given = self.given
        if given.hidden is None:
            self.attempt(Recipe(None))
            self._tune_linear()
        best = self.attempt(self._for_classes(self.first_recipe()))
        if given.is_complete:
            return
        if best.recipe.jitter:
            best = self._better(best, replace(best.recipe, jitter=0.0))
        if best.recipe.l2 != "evidence":
            best = self._tune_l2(best)
        best = self._try_huber(best)
        best = self._try_relevance(best)
        if given.hidden is None:
            best = self._tune_size(best)
        if given.activation is None and best.recipe.hidden:
            other = "silu" if best.recipe.l2 == "evidence" else "relu"
            other = "sin" if best.recipe.activation == other else other
            best = self._better(best, replace(best.recipe, activation=other))
        self._tune_l2(self._try_huber(best))

    def attempt(self, recipe: Recipe, rival: Trial | None = None, room: float = BEHIND) -> Trial:
        """Train a recipe on the folds, unless the first shows that it cannot beat the rival."""
        if known := [trial for trial in self.trials if trial.recipe == recipe]:
            return known[0]
        trial, workers = Trial(recipe, len(self.trials)), self.trainer.workers
        required = not self.trials
        self.trials.append(trial)
        if rival in self.finished and rival and self.n_folds > 1 and not recipe.is_convex:
            self.trainer.fill({trial: RESTARTS})
            if trial.n_folds == 0:
                return trial
            first = Scores(self.trainer, [trial, rival], 1, self.size)
            behind = first.alone(trial) > room * first.alone(rival)
            if behind and first.certainty({rival: self.size}, trial) > SURELY:
                return trial
        self.trainer.fill({trial: RESTARTS * self.n_folds}, required=required)
        workers.done = SEARCH_SHARE * math.tanh(1.3 * len(self.trials) / USUAL_TRIALS)
        if workers.bar.wanted:
            workers.error = min(map(self.error_of, self.finished))
        return trial

    def error_of(self, trial: Trial) -> float:
        return self.error({trial: self.size})

    def error(self, counts: dict[Trial, int]) -> float:
        """As users read it: the RMSE (for several outputs, of scaled ones) or Brier's score."""
        errors = self.scores.output_errors(counts)
        if self.sample.classes is not None:
            return float(errors.sum())
        scale = self.sample.scaling.y_scale[0] if len(errors) == 1 else 1.0
        return float(np.sqrt(errors.mean()) * scale)

    def _beats(self, trial: Trial, rival: Trial) -> bool:
        if trial not in self.finished or rival not in self.finished:
            return trial in self.finished
        if rival.recipe.jitter and not trial.recipe.jitter:
            return self.scores.certainty({trial: self.size}, rival) > SURELY
        return self.scores.alone(trial) < (1 - self.gain) * self.scores.alone(rival)

    def _better(self, best: Trial, recipe: Recipe | None) -> Trial:
        if recipe is None or self.trainer.workers.out_of_time():
            return best
        trial = self.attempt(recipe, best)
        return trial if self._beats(trial, best) else best

    def _walk(self, best: Trial, step: Callable[[Trial], Recipe | None], most: int) -> Trial:
        """Take steps while each improves on the last."""
        for _ in range(most):
            last, best = best, self._better(best, step(best))
            if best is last:
                break
        return best

    @property
    def _must_use_lm(self) -> bool:
        method = self.given.method
        return self.given.l2 == "evidence" or (
            method is not None and isinstance(read_method(method), LM)
        )

    def _suits_lm(self, hidden: tuple[int, ...]) -> bool:
        long_classes = self.sample.classes is not None and len(self.sample.data) > LM_CLASS_ROWS
        if hidden and long_classes and not self._must_use_lm:
            return False
        net = new_network(Recipe(hidden), self.sample, 0)
        # A linear model is trained once a fold, and converges in a few steps.
        needed = LM_ITERATIONS[0] if hidden else LM_ITERATIONS[0] / 10
        return affordable_iterations(net, self.sample) >= needed

    def _sized(self, recipe: Recipe, hidden: tuple[int, ...], l2: float = FIRST_L2) -> Recipe:
        """The recipe with these layers and the method that suits them."""
        method = self.given.method
        if method is None:
            suits = self._must_use_lm or self._suits_lm(hidden)
            method = "lm" if suits else "adam" if hidden else "lbfgs"
        settings = read_method(method)
        exact = isinstance(settings, LM) and settings.solver != "matrix_free"
        penalty = self.given.l2 if self.given.l2 is not None else "evidence" if exact else l2
        return replace(recipe, hidden=hidden, method=method, l2=penalty)

    def _resized(self, trial: Trial, hidden: tuple[int, ...]) -> Recipe | None:
        """None if the size is beyond the allowance."""
        if not trial.starts or max(hidden) > MOST_UNITS:
            return None
        recipe = self._sized(trial.recipe, hidden, self._usable_l2(trial))
        n_rows, n_weights = len(self.sample.data), len(new_network(recipe, self.sample, 0).weights)
        if isinstance(read_method(recipe.method), LM):
            return recipe if self._suits_lm(hidden) else None
        passes = max(PASSES[0], min(60, 2e6 / n_rows))
        return recipe if 2 * n_weights * n_rows * passes <= allowance(n_rows) else None

    def _usable_l2(self, trial: Trial) -> float:
        """Evidence that switched the whole network off says nothing of the right penalty."""
        return min(trial.l2, 1.0) if trial.recipe.l2 == "evidence" else trial.l2

    def _widen(self, trial: Trial) -> Recipe | None:
        """About twice the weights, by the same method."""
        hidden = trial.recipe.hidden or ()
        growth = 2 if len(hidden) == 1 or trial.recipe.method == "adam" else 1.5
        for factor in (growth, growth**0.5):
            recipe = self._resized(trial, tuple(round(units * factor) for units in hidden))
            if recipe and (recipe.method == trial.recipe.method or trial.recipe.method != "lm"):
                return recipe
        return None

    def _tune_size(self, first: Trial) -> Trial:
        best = self._walk(first, self._widen, 5)
        if best is first and self._explains_little(first):
            # A wiggly function looks like noise until there are enough units for it.
            wide = self._resized(first, (4 * (first.recipe.hidden or (0,))[0],))
            best = self._better(
                first, wide if wide and wide.method == first.recipe.method else None
            )
            best = best if best is first else self._walk(best, self._widen, 3)
        units = max((first.recipe.hidden or (0,))[0], FEWEST_UNITS + 2)
        while units > FEWEST_UNITS and not self._suits_lm((units, units)):
            units -= 1
        if self._suits_lm((units, units)):
            best = self._try_family(best, self._resized(best, (units, units)))
        if not self._must_use_lm and len(self.sample.data) >= ADAM_ROWS:
            best = self._try_family(best, self._resized(best, (ADAM_UNITS, ADAM_UNITS)))
        hidden = best.recipe.hidden or ()
        if len(hidden) == 2 and best.recipe.method != "lm":
            best = self._better(best, self._resized(best, (*hidden, hidden[-1])))
        return best

    def _try_family(self, best: Trial, recipe: Recipe | None) -> Trial:
        """Start on another kind of network, and develop it if it comes near the best."""
        if recipe is None or self.trainer.workers.out_of_time():
            return best
        is_new = recipe.method != best.recipe.method
        if is_new:
            recipe = self._for_classes(recipe)
        trial = self.attempt(recipe, best, FAR_BEHIND)
        if is_new and recipe.jitter:
            trial = self._better(trial, replace(recipe, jitter=0.0))
            if best.recipe.relevance:
                trial = self._try_relevance(trial)
        # Adam's start is wide already, and LM's is narrow.
        slack = NEAR if recipe.method == "lm" else 1.0
        both = trial in self.finished and best in self.finished
        if both and self.scores.alone(trial) < slack * self.scores.alone(best):
            trial = self._walk(trial, self._widen, 4)
        return trial if self._beats(trial, best) else best

    def _for_classes(self, recipe: Recipe) -> Recipe:
        """Adam's classifiers start from rectifiers, with jitter in place of most of the penalty."""
        if self.sample.classes is None or recipe.method != "adam":
            return recipe
        recipe = replace(recipe, activation=self.given.activation or "relu")
        if self.given.l2 is not None or len(self.sample.data) > JITTER_ROWS:
            return recipe
        return replace(recipe, l2=FIRST_L2, jitter=JITTER, relevance=False)

    def _explains_little(self, trial: Trial) -> bool:
        constant = self.trials[0]
        return trial in self.finished and self.scores.alone(trial) > self.scores.alone(constant) / 2

    def _tune_linear(self) -> None:
        linear = self.attempt(self._sized(Recipe(()), (), 1 / FIRST_L2))
        self._try_huber(self._try_relevance(self._tune_l2(linear)))

    def _tune_l2(self, best: Trial) -> Trial:
        """The evidence can be fooled, so held-out rows check it too."""
        if self.given.l2 is not None or not best.starts:
            return best
        found = self._walk(best, lambda last: replace(last.recipe, l2=last.l2 * L2_STEP), 5)
        if found is not best:
            return found
        return self._walk(
            best, lambda last: replace(last.recipe, l2=self._usable_l2(last) / L2_STEP), 4
        )

    def _try_relevance(self, best: Trial) -> Trial:
        if self.given.l2 is not None or np.count_nonzero(self.sample.scaling.x_gain) < 3:
            return best
        return self._better(best, replace(best.recipe, relevance=True))

    def _try_huber(self, best: Trial) -> Trial:
        """Only for heavy tails on both sides: with skewed noise it would miss the mean."""
        if self.sample.classes is not None or best not in self.finished:
            return best
        scores = self.scores
        residuals = (scores.targets - scores.means[best])[scores.weights > 0]
        residuals = residuals - np.median(residuals)
        typical, spread = robust_deviation(residuals), residuals.std()
        if not spread > HEAVY_TAILS * typical > 0:
            return best
        excess = residuals - residuals.clip(-2 * typical, 2 * typical)
        skewed = abs(excess.mean()) > 3 * excess.std() / np.sqrt(len(excess))
        if skewed or (best.recipe.huber or math.inf) < 3 * typical:
            return best
        return self._better(best, replace(best.recipe, huber=2 * typical))
