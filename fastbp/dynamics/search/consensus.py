"""One model from several that were all trained on every row.

Models that fit the records equally part ways on new inputs, each by what it has overfitted. Their
median is better than most of them, so one model is taught to follow it.
"""

from collections.abc import Sequence

import numpy as np

from ..narx import NARX
from ..records import Record
from ..windows import bridged
from .fitting import Candidate, Fitter

#: A model whose error on the records is more than this many times the median has failed.
FAILED = 2.0
TEACHING_ITERATIONS = 30


def _probes(records: Sequence[Record], first: int, fitter: Fitter) -> list[Record]:
    """Likely inputs that no model has seen: the recorded ones backwards, and with halves swapped."""
    return [
        Record(
            np.concatenate([record.u[:first], u]),
            bridged(record.cut(0, first), fitter.scaling.y_offset),
        )
        for record in records
        for u in (record.u[::-1], np.roll(record.u, len(record) // 2, axis=0))
    ]


def consensus(
    finalists: Sequence[tuple[Candidate, NARX]], records: Sequence[Record], fitter: Fitter
) -> NARX:
    first = max(model.warmup for _, model in finalists)
    usable = [record for record in records if len(record) > first]
    errors = np.array([fitter.error(model, usable) for _, model in finalists])
    most = FAILED * np.median(errors)
    sound = [pair for pair, error in zip(finalists, errors, strict=True) if error <= most]
    if len(sound) < 3 or sound[0][1].n_inputs == 0:
        return sound[0][1]

    probes, lessons, distances = _probes(usable, first, fitter), [], np.zeros(len(sound))
    for probe in probes:
        runs = np.array([model._simulate(probe.u, probe.y, None) for _, model in sound])
        runs[~np.isfinite(runs)] = np.finfo(np.float32).max
        median = np.median(runs, axis=0)
        distances += (((runs - median) / fitter.scaling.y_scale) ** 2).sum(axis=(1, 2))
        lessons.append(Record(probe.u, median))
    candidate, typical = sound[int(distances.argmin())]
    student = typical.copy()
    fitter.train(student, candidate.shrinkage, usable, TEACHING_ITERATIONS, lessons=lessons)
    return student if fitter.error(student, usable) <= most else typical
