"""One model from several that were all trained on every row.

Models that fit the records equally part ways on new inputs, each by what it has overfitted. Their
median is better than most of them, so one model is taught to follow it.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ..narx import NARX
from ..records import Record
from ..windows import bridged
from .fitting import Fitter, Trainee

#: A model whose error on the records is more than this many times the median has failed.
FAILED = 2.0
#: The models nearest to the median, which are each taught for so many iterations.
STUDENTS, TEACHING_ITERATIONS = 4, 25


def _probes(records: Sequence[Record], first: int, fitter: Fitter) -> list[Record]:
    """Likely inputs that no model has seen: the recorded ones backwards, and rotated."""
    return [
        Record(
            np.concatenate([record.u[:first], u]),
            bridged(record.cut(0, first), fitter.scaling.y_offset),
        )
        for record in records
        for u in (record.u[::-1], np.roll(record.u, len(record) // 2, axis=0))
    ]


def consensus(
    finalists: Sequence[Trainee],
    records: Sequence[Record],
    fitter: Fitter,
    run_all: Callable[..., list[NARX]],
) -> NARX:
    """`finalists` come best first. `run_all` calls a function on each tuple of arguments."""
    first = max(each.model.warmup for each in finalists)
    usable = [record for record in records if len(record) > first]
    errors = np.array([fitter.error(each.model, usable) for each in finalists])
    most = FAILED * np.median(errors)
    sound = [each for each, error in zip(finalists, errors, strict=True) if error <= most]
    if len(sound) < 3 or sound[0].model.n_inputs == 0:
        return sound[0].model

    lessons, distances = [], np.zeros(len(sound))
    for probe in _probes(usable, first, fitter):
        runs = np.array([each.model._simulate(probe.u, probe.y, None) for each in sound])
        runs[~np.isfinite(runs)] = np.finfo(np.float32).max
        median = np.median(runs, axis=0)
        distances += (((runs - median) / fitter.scaling.y_scale) ** 2).sum(axis=(1, 2))
        lessons.append(Record(probe.u, median))
    typical = [sound[place] for place in np.argsort(distances, kind="stable")[:STUDENTS]]

    def teach(student: Trainee) -> NARX:
        fitter.train(student, usable, TEACHING_ITERATIONS, lessons=lessons)
        return student.model

    students = run_all(teach, [(each.copy(),) for each in typical])
    best: NARX = min(students, key=lambda model: fitter.error(model, usable + lessons))
    return best if fitter.error(best, usable) <= most else typical[0].model
