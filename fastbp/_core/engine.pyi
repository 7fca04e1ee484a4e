from collections.abc import Sequence
from typing import final

from .._types import Array

@final
class Engine:
    def __new__(
        cls,
        sizes: Sequence[int],
        activations: Sequence[int],
        output: int,
        bypass: bool,
        weights: Array,
    ) -> Engine: ...
    @property
    def weights(self) -> Array: ...
    @property
    def blocks_of_lines(self) -> list[tuple[slice, slice, int]]: ...
    def set_scaling(
        self, x_offset: Array, x_gain: Array, y_offset: Array, y_scale: Array
    ) -> None: ...
