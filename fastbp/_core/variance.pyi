from collections.abc import Sequence

from .._types import Array
from .engine import Engine
from .rows import Rows

def total(engines: Sequence[Engine], rows: Rows, threads: int | None) -> Array | None: ...
def moments(
    engines: Sequence[Engine],
    draws: Sequence[tuple[Array, Array] | None],
    draw_share: float,
    rows: Rows,
    threads: int | None,
) -> tuple[Array, Array] | None: ...
def squared_tangents(
    members: Sequence[tuple[Engine, Array]], rows: Rows, threads: int | None
) -> Array: ...
def features(engine: Engine, X: Array, threads: int | None) -> Array: ...
