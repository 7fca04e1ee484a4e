"""What the contenders of a case with feedback share: a record and a NARX network."""

from dataclasses import dataclass

import numpy as np

from bench import systems, tasks
from bench.tasks import Array, Task


@dataclass(frozen=True)
class SequenceTask:
    """One input at lags 0 to order - 1 and one output at lags 1 to order, with no bypass."""

    u: Array
    y: Array
    order: int
    #: The one-step regression, which holds the starting weights.
    network: Task

    @property
    def drive(self) -> Array:
        """The lagged inputs, of shape (rows - order, order)."""
        return np.ascontiguousarray(self.network.X[:, : self.order])


def narx(order: int, hidden: int, rows: int) -> SequenceTask:
    """Make a task from a simulated system, with starting weights whose free run is stable."""
    u, y = systems.narendra(np.random.default_rng(0), rows)
    u, y = u / u.std(), (y - y.mean()) / y.std()
    X = np.column_stack(
        [u[order - lag : rows - lag] for lag in range(order)]
        + [y[order - lag : rows - lag] for lag in range(1, order + 1)]
    )
    layers = tasks.from_data(X, y[order:, None], [hidden]).layers
    return SequenceTask(u, y, order, Task(X, y[order:, None], layers))
