"""Type aliases shared by the package."""

import os
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
#: Whatever users hold numbers in: arrays, lists, frames, series, sparse matrices.
Table: TypeAlias = Any
Names: TypeAlias = tuple[str, ...] | None
PathLike: TypeAlias = str | os.PathLike[str]
#: A loss as the core takes it: its number, Huber's threshold, and a weight for each output.
Criterion: TypeAlias = tuple[int, float, Array | None]
#: For each block of weights, the inputs (n, n_in) and deltas (n, channels, n_out) of the Jacobian.
Factors: TypeAlias = list[tuple[Array, Array]]
