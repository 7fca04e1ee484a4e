from typing import Any

from .._types import Array, Criterion
from .engine import Engine
from .rows import Rows

def loss_and_gradient(
    engine: Engine,
    weights: Array,
    rows: Rows,
    criterion: Criterion,
    with_gradient: bool,
    threads: int | None,
) -> tuple[Array, Array | Any]: ...
def gauss_newton_product(
    engine: Engine,
    weights: Array,
    rows: Rows,
    criterion: Criterion,
    direction: Array,
    threads: int | None,
) -> Array: ...
def backpropagate(
    engine: Engine, X: Array, dy: Array, threads: int | None
) -> tuple[Array, Array]: ...
