from .._types import Array
from .engine import Engine

def simulate(
    engine: Engine, n_inputs: int, signals: Array, lags: Array, u: object, y_start: object
) -> tuple[Array, bool] | None: ...
