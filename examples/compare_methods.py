"""Every method's training loss against time, on three kinds of problem.

    python examples/compare_methods.py [SECONDS_EACH]

Prints each method's time to reach the dashed line, and writes methods.png.
"""

import sys
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np

import fastbp

METHODS = ["lm", "lbfgs", "cg", "scg", "rprop", "adam", "sgd"]


class Problem(NamedTuple):
    title: str
    sizes: list[int]
    rows: int
    noise: float
    dtype: str
    goal: float


PROBLEMS = [
    Problem("small and precise", [2, 20, 1], 1000, 0.0, "float64", 1e-6),
    Problem("wide", [100, 200, 1], 5000, 0.0, "float32", 1e-3),
    Problem("large and redundant", [16, 64, 4], 500_000, 0.3, "float32", 0.2),
]


def make_data(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Sums of sines along random directions, of unit variance, plus noise."""
    random, n_inputs = np.random.default_rng(0), problem.sizes[0]
    X = random.uniform(-1, 1, (problem.rows, n_inputs))
    waves = np.sin(X @ random.normal(0, 2 / np.sqrt(n_inputs), (n_inputs, 12)) + np.arange(12))
    y = waves @ random.standard_normal((12, problem.sizes[-1]))
    y = y / y.std(axis=0) + problem.noise * random.standard_normal(y.shape)
    return X.astype(problem.dtype), y


def main(seconds: float) -> None:
    figure, panels = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
    fastbp.train(fastbp.Network([1, 1]), [0, 1], [0, 1])  # loads the modules, off the clock
    for problem, axes in zip(PROBLEMS, panels, strict=True):
        X, y = make_data(problem)
        print(f"{problem.title}: seconds to a loss of {problem.goal:g}")
        for method in METHODS:
            net = fastbp.Network(problem.sizes, dtype=problem.dtype)
            history = fastbp.train(
                net, X, y, method=method, max_time=seconds, max_iter=10**7, tol=0, threads=1
            ).history
            lowest = np.minimum.accumulate(history["loss"])
            reached = history["time"][lowest <= problem.goal]
            took = f"{reached[0]:.3f}" if len(reached) else "not reached"
            print(f"  {method:<6} {took:<12} lowest loss {lowest[-1]:.2e}")
            axes.loglog(history["time"][1:], lowest[1:], label=method)
        axes.axhline(problem.goal, color="grey", linestyle="--", linewidth=1)
        shape = "-".join(map(str, problem.sizes))
        axes.set(title=f"{problem.title}\n{shape}, {problem.rows:,} rows", xlabel="seconds")
    panels[0].set_ylabel("training loss")
    panels[0].legend(ncols=2)
    figure.savefig("methods.png", dpi=90)


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 2.0)
