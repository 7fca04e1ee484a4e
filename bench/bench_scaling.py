"""fastbp against itself: two threads against one, and ten times the rows."""

from functools import partial

import pytest

from bench import ours, tasks
from bench.harness import LEVEL, Against

WORK = {
    "lm": partial(ours.lm, iterations=10),
    "predict": ours.predict,
    "gradient": ours.gradient,
}

# Work, shape and rows, then the target for two threads.
THREAD_TARGETS = {
    ("lm", "8-50-1", 50_000): 1.7,
    ("lm", "8-24-24-1", 8192): 1.7,
    ("lm", "21-40-7", 8192): 1.7,
    ("predict", "21-64-64-7", 100_000): 1.7,
    ("predict", "64-256-256-10", 100_000): 1.7,
    ("gradient", "21-64-64-7", 100_000): 1.7,
    ("lm", "2-5-1", 100): LEVEL,
    ("lm", "8-16-1", 1000): LEVEL,
    ("predict", "8-16-1", 100): LEVEL,
    ("predict", "8-16-1", 2000): LEVEL,
    ("gradient", "8-16-1", 1000): LEVEL,
}


@pytest.mark.parametrize(("work", "shape", "rows"), THREAD_TARGETS)
def test_two_threads(compare, work, shape, rows):
    task = tasks.synthetic(shape, rows)
    one = Against({"one thread": lambda: WORK[work](task)}, THREAD_TARGETS[work, shape, rows])
    calls = 1 if work == "lm" else max(1, 100_000 // rows)
    compare(WORK[work](task, threads=2), one, calls=calls, cores=2)


@pytest.mark.parametrize("work", WORK)
def test_ten_times_the_rows(compare, work):
    task = tasks.synthetic("8-50-1", 10 * tasks.ROWS)
    tenth = {"ten runs on a tenth": lambda: WORK[work](task.head(tasks.ROWS)).scaled(10)}
    compare(WORK[work](task), Against(tenth, 10 / 11), calls=1 if work == "lm" else 5)
