from typing import final

from .._types import Array

@final
class Rows:
    def __new__(
        cls,
        X: Array,
        y: Array | None = None,
        weights: Array | None = None,
        mean_weight: float = 1,
        index: Array | None = None,
        run_bits: int = 0,
    ) -> Rows: ...
    def __len__(self) -> int: ...

def is_readable(array: object) -> bool: ...
