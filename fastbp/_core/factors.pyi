from .._types import Array, Criterion, Factors
from .engine import Engine
from .rows import Rows

def factors(
    engine: Engine, weights: Array, rows: Rows, criterion: Criterion, threads: int | None
) -> Factors: ...
