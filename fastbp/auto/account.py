"""The text that `print(model)` shows: what was tried, and why this was chosen."""

from collections import Counter

import numpy as np

from ..training.methods import read_method
from .assembly import Assembly
from .search import Search
from .trials import Trial


def _cells(trial: Trial) -> list[str]:
    recipe = trial.recipe
    if recipe.hidden is None:
        return ["constant", "", "", "", ""]
    names = [recipe.activation] if isinstance(recipe.activation, str) else recipe.activation
    extras = {
        "evidence": recipe.l2 == "evidence",
        "relevance": recipe.relevance,
        "jitter": recipe.jitter > 0,
        "Huber": recipe.huber is not None,
    }
    return [
        "-".join(map(str, recipe.hidden)) or "linear",
        ", ".join(names) if recipe.hidden else "",
        read_method(recipe.method).name,
        "",
        ", ".join(name for name, used in extras.items() if used),
    ]


def _table(search: Search, members: Counter[Trial]) -> list[str]:
    sample = search.sample
    measure = "RMSE" if sample.n_outputs == 1 else "RMSE / std"
    measure = measure if sample.classes is None else "Brier"
    rows = [["hidden", "activation", "method", "l2", "with", f"held-out {measure}", "members"]]
    for trial in search.trials:
        if trial.starts:
            cells = _cells(trial)
            if trial.recipe.hidden is not None:
                cells[3] = f"{trial.l2 * sample.unit_weight:.2g}"
            scored = search.n_folds and trial in search.finished
            error = f"{search.error_of(trial):.4g}" if scored else "dropped early"
            rows.append([*cells, error if search.n_folds else "", str(members[trial] or "")])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def describe(search: Search, assembly: Assembly, reason: str = "") -> str:
    lines = _table(search, Counter(member.trial for member in assembly.kept))
    chosen = f"Chosen because {reason or 'nothing else was tried'}"
    if len(assembly.counts) > 1:
        chosen += f" (together {search.error(assembly.counts):.4g})"
    lines.append(f"{chosen}.")
    if search.n_folds:
        n_held = len(search.trainer.held_rows(search.n_folds))
        lines.append(f"Errors are on {n_held:,} of {len(search.sample.data):,} distinct rows.")
    if assembly.n_dropped:
        lines.append(f"Restarts dropped as stuck: {assembly.n_dropped}.")
    if assembly.spread is not None:
        varies = assembly.spread.noise is not None
        lines.append(f"The noise {'varies' if varies else 'does not vary'} with the input.")
    if assembly.sharpness is not None:
        lines.append(f"Calibration multiplied the logits by {assembly.sharpness:.2f}.")
    if search.trainer.workers.cut_short:
        cause = "Ctrl-C" if search.trainer.workers.stopped else "max_time"
        complete = np.count_nonzero([member.has_all_rows for member in assembly.kept])
        lines.append(f"Cut short by {cause}; {complete} members went on to train on all rows.")
    return "\n".join(lines)
