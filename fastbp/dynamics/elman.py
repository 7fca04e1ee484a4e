"""The Elman network: a hidden layer that feeds itself."""

import zlib
from typing import Any

import numpy as np

from .._arguments import whole_number
from .._network import Network
from .model import FeedbackModel
from .wiring import MOST_COLUMNS, MOST_LAG, Tap, Wiring, at_most

#: The starting units forget at rates spread up to this: slower ones reach long memories sooner,
#: but come nearer to instability.
SLOWEST_POLE = 0.9
#: The size of the other starting weights of the layer. Small ones start it nearly linear.
COUPLING = 0.2


def _wire(n_inputs: int, n_hidden: int, n_outputs: int) -> Wiring:
    counts = (("u", n_inputs, 0), ("e", n_outputs, 1), ("h", n_hidden, 1))
    taps = tuple(Tap(signal, column, lag) for signal, n, lag in counts for column in range(n))
    return Wiring(n_inputs, n_outputs, n_hidden, taps)


class Elman(FeedbackModel):
    """``h[t] = activation([u[t], e[t-1], h[t-1]] @ W + b)`` and ``y[t] = h[t] @ V + c``.

    The innovation e is the measured output less the predicted one, and zero in free run. Through
    it the layer is its own observer: it starts from h = 0, and the first measured rows pull it to
    the system's state. Training learns that gain with the other weights.

    Parameters
    ----------
    n_inputs : int
        Columns of u; 0 for a plain series.
    n_hidden, n_outputs : int
    warmup : int
        The rows from which the starting state is estimated.
    activation, dtype, seed
        As for :class:`Network`.
    """

    _kind = "elman"

    def __init__(
        self,
        n_inputs: int,
        n_hidden: int,
        n_outputs: int,
        *,
        warmup: int = 10,
        activation: str = "tanh",
        dtype: Any = "float64",
        seed: int | None = 0,
    ) -> None:
        n_inputs = at_most("n_inputs", n_inputs, 0, MOST_COLUMNS)
        n_outputs = at_most("n_outputs", n_outputs, 1, MOST_COLUMNS)
        n_hidden = whole_number("n_hidden", n_hidden, 1)
        sizes = [n_inputs + n_outputs + n_hidden, n_hidden, n_outputs]
        network = Network(sizes, activation=activation, dtype=dtype, seed=seed)
        wiring = _wire(n_inputs, n_hidden, n_outputs)
        self._assemble(wiring, network, at_most("warmup", warmup, 1, MOST_LAG))

        matrix, bias = network._layout.split(network.weights)[0]
        assert bias is not None
        matrix *= COUPLING / np.linalg.norm(matrix, axis=0)
        bias *= COUPLING
        matrix[n_inputs:-n_hidden] = 0
        np.fill_diagonal(matrix[-n_hidden:], np.linspace(SLOWEST_POLE - COUPLING, 0, n_hidden))
        network._initial = zlib.crc32(network.weights.data)

    @property
    def n_hidden(self) -> int:
        """The number of recurrent units."""
        return self._wiring.n_units

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"warmup": self._warmup}

    def __setstate__(self, state: dict[str, Any]) -> None:
        network = Network._from_state(state["network"])
        n_regressors, n_hidden, n_outputs = network.sizes
        n_inputs = at_most("n_inputs", n_regressors - n_hidden - n_outputs, 0, MOST_COLUMNS)
        if network.bypass:
            raise ValueError("an Elman network has no bypass")
        warmup = at_most("warmup", state["warmup"], 1, MOST_LAG)
        self._assemble(_wire(n_inputs, n_hidden, n_outputs), network, warmup)
        self._restore_names(state)

    def __repr__(self) -> str:
        return f"Elman({self.n_inputs}, {self.n_hidden}, {self.n_outputs}, warmup={self._warmup})"
