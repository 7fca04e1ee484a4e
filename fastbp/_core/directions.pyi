from .._types import Array

def two_loop(
    gradient: Array, steps: Array, changes: Array, curvatures: Array, stored: int
) -> Array: ...
def rprop_step(
    gradient: Array, state: Array, largest: float, rose: bool
) -> tuple[Array, float]: ...
