"""`fit` with its defaults beside scikit-learn's models: test error and time on public data.

Each fit runs once, so this is a script and not a case of the timing harness:

    FASTBP_BENCH_THREADS=2 python -m bench.fit_scores [SET ...] [--models fastbp ...] [--log FILE]

With ``--log``, results are added to that file, and those that it holds are not run again.
"""

import argparse
import json
import warnings
from collections import defaultdict
from pathlib import Path
from time import perf_counter
from typing import Any

from bench.machine import prepare_environment

prepare_environment()

import numpy as np  # noqa: E402
from joblib import parallel_config  # noqa: E402

import fastbp  # noqa: E402
from bench import datasets  # noqa: E402
from bench.peers import tabular  # noqa: E402

SPLITS = {"yacht": 20, "energy": 20, "concrete": 20, "power-plant": 20, "kin8nm": 5, "naval": 5}
CLASSIFICATION = ["cancer1", "soybean1", "thyroid1", "pendigits"]
MODELS = ["fastbp", *tabular.MODELS]


Figures = dict[str, float]


def fit(model: str, X: np.ndarray, y: np.ndarray, task: str) -> tuple[Any, float]:
    """The fitted model, and the seconds that it took."""
    start = perf_counter()
    # Grid search's workers get one thread each, or they would fight over the cores.
    with warnings.catch_warnings(), parallel_config("loky", inner_max_num_threads=1):
        warnings.simplefilter("ignore")
        if model == "fastbp":
            fitted = fastbp.fit(X, y, task=task, progress=False)
        else:
            fitted = tabular.build(model, task, *X.shape).fit(X, y)
    return fitted, perf_counter() - start


def score_regression(name: str, model: str, number: int) -> Figures:
    train, _, test = datasets.regression_splits(name, number + 1)[number]
    fitted, seconds = fit(model, train.X, train.y[:, 0], "regression")
    errors = fitted.predict(test.X) - test.y[:, 0]
    figures = {"error": np.sqrt(np.mean(errors**2)), "seconds": seconds}
    if model == "fastbp":
        low, high = fitted.predict_interval(test.X)
        deviation = fitted.predict_std(test.X)
        figures["coverage"] = np.mean((low < test.y[:, 0]) & (test.y[:, 0] < high))
        surprise = np.log(2 * np.pi * deviation**2) + (errors / deviation) ** 2
        figures["log-likelihood"] = -surprise.mean() / 2
    return figures


def score_classification(name: str, model: str, _: int) -> Figures:
    """Every model gets the published training and validation rows, and splits them itself."""
    train, validation, test = datasets.published_split(name)
    X, y = map(np.vstack, zip(train, validation, strict=True)) if validation else train

    def labels(y: np.ndarray) -> np.ndarray:
        return y.argmax(axis=1) if y.shape[1] > 1 else y[:, 0].astype(int)

    fitted, seconds = fit(model, X, labels(y), "classification")
    return {"error": 100 * np.mean(fitted.predict(test.X) != labels(test.y)), "seconds": seconds}


def print_table(results: dict[tuple[str, str, int], Figures]) -> None:
    """A peer's row ends with fastbp's error on the same splits."""
    runs = defaultdict(dict)
    for (name, model, number), figures in results.items():
        runs[name, model][number] = figures
    columns = ["error", "seconds", "coverage", "log-likelihood"]
    print("| set | model | splits |", " | ".join(columns), "| fastbp's error |")
    print("|---" * (len(columns) + 4) + "|")
    for (name, model), splits in sorted(runs.items()):
        ours = runs.get((name, "fastbp"), {})
        values = [
            [figures.get(column, np.nan) for figures in splits.values()] for column in columns
        ]
        values.append([ours.get(number, {}).get("error", np.nan) for number in splits])
        cells = [f"{np.mean(column):.3g}".replace("nan", "") for column in values]
        print(f"| {name} | {model} | {len(splits)} |", " | ".join(cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", default=[*SPLITS, *CLASSIFICATION])
    parser.add_argument("--models", nargs="*", default=MODELS, choices=MODELS)
    parser.add_argument("--splits", nargs=2, type=int, default=[0, 20], metavar=("FIRST", "STOP"))
    parser.add_argument("--log", type=Path)
    options = parser.parse_args()
    lines = options.log.read_text().splitlines() if options.log and options.log.exists() else []
    results = {tuple(key): figures for key, figures in map(json.loads, lines)}
    for name in options.sets:
        score = score_regression if name in SPLITS else score_classification
        for number in range(SPLITS.get(name, 1))[slice(*options.splits)]:
            for model in options.models:
                if (key := (name, model, number)) not in results:
                    results[key] = score(*key)
                    if options.log:
                        with options.log.open("a") as log:
                            print(json.dumps([key, results[key]]), file=log)
    print_table(results)


if __name__ == "__main__":
    main()
