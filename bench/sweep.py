"""Random cases: every kind of work in turn, on shapes that nothing was tuned to."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bench import tasks

ACTIVATIONS = ("tanh", "logistic", "relu", "softplus", "silu", "sin", "linear")
#: Multiply-adds in one case, about a tenth of a second. Larger draws are drawn again.
MOST_WORK = 1e10
MOST_CELLS = 3e7


@dataclass(frozen=True)
class Case:
    work: str
    sizes: tuple[int, ...]
    rows: int
    activation: str
    dtype: str
    batch_size: int

    @property
    def n_weights(self) -> int:
        return sum((n_in + 1) * n_out for n_in, n_out in pairwise(self.sizes))

    @property
    def shape(self) -> str:
        return "-".join(map(str, self.sizes))

    def task(self) -> tasks.Task:
        return tasks.synthetic(self.shape, self.rows, self.activation, self.dtype)

    def __str__(self) -> str:
        batch = f"-b{self.batch_size}" if self.work in ("adam", "sgd") else ""
        return f"{self.work}-{self.shape}-n{self.rows}-{self.activation}-{self.dtype}{batch}"


def draw(work: str, random: np.random.Generator) -> Case:
    """Each size is uniform in its logarithm."""

    def size(low: int, high: int) -> int:
        return round(float(np.exp(random.uniform(np.log(low), np.log(high)))))

    hidden = [size(2, 512) for _ in range(random.integers(1, 5))]
    return Case(
        work,
        (size(1, 1000), *hidden, size(1, 100)),
        size(10, 10**6),
        str(random.choice(ACTIVATIONS)),
        str(random.choice(["float32", "float64"])),
        size(1, 512),
    )
