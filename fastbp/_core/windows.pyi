from collections.abc import Iterable
from typing import final

from .._types import Array
from .engine import Engine

@final
class Records:
    def __new__(
        cls,
        engine: Engine,
        experiments: Iterable[tuple[Array, Array, Array, Array | None]],
        signals: Array,
        lags: Array,
        n_units: int,
        lead: int,
        u_offset: Array,
        u_gain: Array,
        mean_weight: float,
    ) -> Records: ...
