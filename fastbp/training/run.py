"""The state of a run: all that is needed to go on exactly where it stopped."""

import copy
import math
import zlib
from dataclasses import dataclass, field, replace

from .._inputs import is_finite
from .._types import Array
from .methods import LM
from .methods.base import Stepper
from .methods.evidence_lm import EvidenceStepper
from .objective import Point
from .options import Options


def new_stepper(options: Options, weights: Array) -> Stepper:
    # With no seed, the starting weights give one: a script repeats, and a second run differs.
    seed = zlib.crc32(weights.data) if options.seed is None else int(options.seed)
    if options.l2 == "evidence" and isinstance(options.method, LM):
        return EvidenceStepper(options.method, seed)
    return options.method.stepper(seed)


@dataclass
class Run:
    options: Options
    stepper: Stepper
    #: What must stay the same for the run to go on: the shape of the data, the model's scaling.
    signature: object
    start: Point
    point: Point
    #: By the validation loss if there is one, and else by the objective.
    best: Point
    best_score: float = math.inf
    best_iteration: int = 0
    #: The iteration from which patience is counted.
    patience_from: int = 0
    #: The entries of the history, for each iteration.
    records: list[dict[str, float]] = field(default_factory=list)
    #: The objective at each iteration or, for a method that can climb, its lowest so far.
    progress: list[float] = field(default_factory=list)
    iterations: int = -1

    def fork(self, options: Options) -> "Run":
        return replace(
            self,
            options=options,
            stepper=copy.deepcopy(self.stepper),
            records=list(self.records),
            progress=list(self.progress),
        )

    def start_again(self, point: Point, validation_loss: float | None, elapsed: float) -> None:
        """Replace the last record by this point, and judge progress from there alone."""
        self.records.pop()
        self.progress = [math.inf] * self.iterations
        self.iterations -= 1
        self.start, self.best, self.best_score = point, point, math.inf
        self.record(point, validation_loss, elapsed)

    def record(self, point: Point, validation_loss: float | None, elapsed: float) -> None:
        entries = {
            "loss": point.loss,
            "validation_loss": math.nan if validation_loss is None else validation_loss,
            "time": elapsed,
            **self.stepper.record(),
        }
        descends = self.options.method.descends
        lowest = point.value
        if not descends and self.progress and not lowest < self.progress[-1]:
            lowest = self.progress[-1]
        score = point.value if validation_loss is None else validation_loss
        improved = score < self.best_score or (descends and validation_loss is None)
        self.records.append(entries)
        self.progress.append(lowest)
        self.point, self.iterations = point, self.iterations + 1
        if improved and (point.losses is not None or is_finite(point.weights)):
            self.best, self.best_score = point, score
            self.best_iteration = self.patience_from = self.iterations
