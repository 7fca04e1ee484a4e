from .._types import Array

def two_loop(
    gradient: Array, steps: Array, changes: Array, curvatures: Array, stored: int
) -> Array: ...
