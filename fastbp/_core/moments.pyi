from .._types import Array
from .rows import Rows

def column_moments(
    rows: Rows, offset: Array, gain: Array
) -> tuple[Array, Array, Array, Array, Array]: ...
