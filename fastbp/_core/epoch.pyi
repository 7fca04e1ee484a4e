from typing import final

from .._types import Array, Criterion
from .engine import Engine
from .rows import Rows

@final
class Updater:
    def __new__(
        cls,
        weights: Array,
        *,
        rate: float,
        mean: Array | None,
        square: Array | None,
        penalty: Array | None,
        trainable: Array | None,
        mean_decay: float,
        square_decay: float,
        epsilon: float,
        steps: int,
    ) -> Updater: ...
    @property
    def weights(self) -> Array: ...
    def step(self, gradient: Array) -> None: ...

def run_batches(
    engine: Engine,
    updater: Updater,
    rows: Rows,
    criterion: Criterion,
    order: Array,
    batch_size: int,
    seed: int | None,
    threads: int | None,
) -> float: ...
