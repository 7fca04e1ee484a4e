"""Which of the recipes that were tried make up the ensemble."""

from collections import Counter
from itertools import cycle, islice

from .scoring import Scores
from .search import Search
from .trials import Trial

#: The best recipes, this many, may share the ensemble.
FINALISTS = 4
#: The best of many trials wins by luck too. With a gain of fewer standard errors than the first
#: number it gives way to a simpler model, and with fewer than the second it shares the ensemble.
DOUBTFUL, LIKELY = 1.5, 2.0
#: A gain of this share of the error is no luck, even where a few rows make all of it.
LARGE_GAIN = 0.4


def choose(search: Search) -> tuple[Counter[Trial], str]:
    """How many members each recipe gets, and why."""
    scores, size = search.scores, search.size
    ranked = sorted(search.finished, key=scores.alone)
    counts = scores.blend(ranked[:FINALISTS])
    reason = "this mix has a lower held-out error than any one recipe"
    if scores.score(counts) > (1 - search.gain) * scores.alone(ranked[0]):
        counts, reason = Counter({ranked[0]: size}), "it has the lowest held-out error"
    if search.sample.classes is not None and len(tied := _tied(scores, ranked, counts)) > 1:
        counts = Counter(islice(cycle(tied), size))
        reason = "the held-out rows cannot tell these recipes apart"
    if search.given.hidden is not None:
        return counts, reason

    constant = search.trials[0]
    linear = [trial for trial in search.finished if trial.recipe.hidden == ()]
    # The evidence shrinks a linear model to a constant by itself where there is nothing to learn.
    safe = linear[0] if linear and linear[0].recipe.l2 == "evidence" else constant
    rivals = [min(linear, key=scores.alone, default=safe), safe]
    if search.sample.classes is not None:
        rivals = [constant]  # a linear model that ties has its share already
    for rival in rivals:
        name = "a constant" if rival is constant else "the linear model"
        certainty = _certainty(scores, counts, rival)
        if certainty < DOUBTFUL and set(counts) != {rival}:
            counts, reason = Counter({rival: size}), f"nothing beats {name} by more than chance"
        elif certainty < LIKELY and counts[rival] < size // 2:
            halves = Counter(list(counts.elements())[::2])
            counts = halves + Counter({rival: size - halves.total()})
            reason = f"the gain over {name} is uncertain, so they share the ensemble"
    if scores.alone(constant) <= scores.score(counts):
        return Counter({constant: size}), "nothing beats a constant"
    return counts, reason


def _tied(scores: Scores, ranked: list[Trial], best: Counter[Trial]) -> list[Trial]:
    """A classifier's score rests on its few mistakes, so many recipes tie.

    Those with jitter go first: they hold up better when new rows differ from the training rows.
    """
    tied = [trial for trial in ranked if scores.certainty(best, trial) < LIKELY]
    return sorted(tied, key=lambda trial: not trial.recipe.jitter)[:FINALISTS]


def _certainty(scores: Scores, counts: Counter[Trial], rival: Trial) -> float:
    if scores.score(counts) < (1 - LARGE_GAIN) * scores.alone(rival):
        return LIKELY
    return scores.certainty(counts, rival)
