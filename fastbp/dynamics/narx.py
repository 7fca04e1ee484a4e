"""The NARX network: the next output from lagged inputs and outputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _memory
from .._core import free_run
from .._network import Network
from .._types import Array, Table
from .model import FeedbackModel
from .records import Record
from .stepper import Stepper
from .windows import bridged
from .wiring import MOST_COLUMNS, Lags, Wiring, at_most, read_lags, taps_of

#: What one regressor takes in Python objects and tables.
TAP_BYTES = 200


class NARX(FeedbackModel):
    """``y[t] = network(u[t - input_lags], y[t - output_lags])``.

    The network's inputs are each column of u at its lags, shortest first, then each column of y.
    It has a linear bypass, which the first training starts from least squares.

    Parameters
    ----------
    n_inputs : int
        Columns of u; 0 for a plain series.
    n_outputs : int
    input_lags, output_lags : list of int, or one such list for each column
        Input lags start from 0 and output lags from 1, up to 10,000. A list may be empty.
    hidden : list of int
        The hidden layers. With none, the model is linear.
    activation, dtype, seed
        As for :class:`Network`.
    """

    _kind = "narx"

    def __init__(
        self,
        n_inputs: int,
        n_outputs: int,
        *,
        input_lags: Sequence[Any] = (0, 1, 2),
        output_lags: Sequence[Any] = (1, 2),
        hidden: Sequence[int] = (10,),
        activation: str | Sequence[str] = "tanh",
        dtype: Any = "float64",
        seed: int | None = 0,
    ) -> None:
        layers = read_hidden(hidden)
        wiring = self._wire(n_inputs, n_outputs, input_lags, output_lags)
        sizes = [len(wiring.taps), *layers, wiring.n_outputs]
        network = Network(sizes, activation=activation, bypass=bool(layers), dtype=dtype, seed=seed)
        self._assemble(wiring, network, int(wiring.lags.max()))

    @classmethod
    def from_network(
        cls,
        network: Network,
        n_inputs: int,
        *,
        input_lags: Sequence[Any],
        output_lags: Sequence[Any],
    ) -> "NARX":
        """Close the loop around a copy of `network`, whose inputs are in the order above."""
        if not isinstance(network, Network):
            raise TypeError(f"network must be a Network, not {type(network).__name__}.")
        model = cls.__new__(cls)
        wiring = model._wire(n_inputs, network.n_outputs, input_lags, output_lags, network.n_inputs)
        model._assemble(wiring, network.copy(), int(wiring.lags.max()))
        return model

    def _wire(
        self,
        n_inputs: int,
        n_outputs: int,
        input_lags: Sequence[Any],
        output_lags: Sequence[Any],
        expected: int | None = None,
    ) -> Wiring:
        n_inputs = at_most("n_inputs", n_inputs, 0, MOST_COLUMNS)
        n_outputs = at_most("n_outputs", n_outputs, 1, MOST_COLUMNS)
        self._input_lags = read_lags("input_lags", input_lags, n_inputs, 0)
        self._output_lags = read_lags("output_lags", output_lags, n_outputs, 1)
        count = sum(map(len, self._input_lags + self._output_lags))
        if count == 0:
            raise ValueError("There are no lags, so the model has nothing to predict from.")
        if expected not in (None, count):
            raise ValueError(f"The network has {expected} inputs, but there are {count} lags.")
        _memory.require(TAP_BYTES * count, f"A model of {count:,} lags", "Use fewer.")
        taps = taps_of("u", self._input_lags) + taps_of("y", self._output_lags)
        return Wiring(n_inputs, n_outputs, 0, tuple(taps))

    @property
    def input_lags(self) -> Lags:
        """The sorted lags of each column of u."""
        return self._input_lags

    @property
    def output_lags(self) -> Lags:
        """The sorted lags of each column of y."""
        return self._output_lags

    @property
    def hidden(self) -> tuple[int, ...]:
        """The number of units in each hidden layer."""
        return self._network.sizes[1:-1]

    def _begin(self, record: Record) -> tuple[Stepper, int] | None:
        first = self._warmup
        if record.has_missing:
            measured = ~np.isnan(record.y)
            if len(starts := self._starts(record)):
                first = int(starts[0])
            elif measured.any(axis=0).all():  # as when y is sampled more slowly than u
                first = max(first, int(measured.argmax(axis=0).max()) + 1)
                record = record.cut(0, first)
                record = Record(record.u, bridged(record, np.zeros(self.n_outputs)))
            else:
                return None
        stepper, heads = Stepper(self), self._wiring.heads
        for signal, column in enumerate([*record.u.T, *record.y.T]):
            past = stepper._history[heads[signal] + 1 : heads[signal + 1]]
            past[:] = np.flip(column[first - len(past) : first])
        return stepper, first

    def _simulate_plain(self, u: Table, y_start: Table) -> tuple[Array, bool] | None:
        wiring, engine = self._wiring, self._network._engine
        return free_run.simulate(engine, wiring.n_inputs, wiring.signals, wiring.lags, u, y_start)

    def __getstate__(self) -> dict[str, Any]:
        lags = {"input_lags": self._input_lags, "output_lags": self._output_lags}
        return super().__getstate__() | lags

    def __setstate__(self, state: dict[str, Any]) -> None:
        network = Network._from_state(state["network"])
        lags = state["input_lags"], state["output_lags"]
        wiring = self._wire(len(lags[0]), len(lags[1]), *lags, network.n_inputs)
        self._assemble(wiring, network, int(wiring.lags.max()))
        self._restore_names(state)

    def __repr__(self) -> str:
        return (
            f"NARX({self.n_inputs}, {self.n_outputs}, input_lags={_brief(self._input_lags)}, "
            f"output_lags={_brief(self._output_lags)}, hidden={list(self.hidden)})"
        )


def read_hidden(hidden: Any) -> list[Any]:
    if isinstance(hidden, str) or np.ndim(hidden) != 1:
        raise TypeError(f"hidden is {hidden!r}. List the size of each hidden layer, such as [10].")
    return list(hidden)


def _brief(lags: Lags) -> list[Any]:
    return list(lags[0]) if len(set(lags)) == 1 else [list(own) for own in lags]
