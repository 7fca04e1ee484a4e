from .._types import Array
from .engine import Engine

def predict(engine: Engine, X: object, out: Array | None, threads: int | None) -> Array | None: ...
