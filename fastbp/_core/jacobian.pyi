from .._types import Array, Criterion, Factors
from .engine import Engine
from .rows import Rows

def jacobian(engine: Engine, X: Array, threads: int | None) -> Array | None: ...
def factors(
    engine: Engine, weights: Array, rows: Rows, criterion: Criterion, threads: int | None
) -> Factors: ...
