from .._types import Array, Criterion
from .windows import Records

def loss_and_gradient(
    records: Records,
    weights: Array,
    windows: Array,
    criterion: Criterion,
    with_gradient: bool,
    threads: int | None,
) -> tuple[Array, Array | None]: ...
def gram(
    records: Records,
    weights: Array,
    windows: Array,
    criterion: Criterion,
    out: Array,
    threads: int | None,
) -> None: ...
def bytes_needed(records: Records, weights: Array, windows: Array, with_gram: bool) -> int: ...
