from typing import final

from .._types import Array, Criterion
from .engine import Engine
from .rows import Rows

@final
class Gram:
    def __new__(cls, engine: Engine, itemsize: int, separable: bool) -> Gram: ...
    @staticmethod
    def bytes_needed(engine: Engine, separable: bool) -> float: ...
    def build(
        self,
        weights: Array,
        rows: Rows,
        criterion: Criterion,
        out: Array,
        threads: int | None,
        symmetric: bool = False,
    ) -> None: ...
