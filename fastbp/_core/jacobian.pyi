from .._types import Array
from .engine import Engine

def jacobian(engine: Engine, X: Array, threads: int | None) -> Array | None: ...
