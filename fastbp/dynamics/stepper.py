"""A model that runs one step at a time, for control loops."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _memory
from .._core.stepping import Trajectory
from .._types import Array, Table
from .wiring import Tap

if TYPE_CHECKING:
    from .model import FeedbackModel


class Stepper(Trajectory):
    """The running state of a model, from its ``stepper`` method. For one thread at a time.

    It reads the model's weights as they are at each step. Everything is in the user's units.
    """

    def __init__(self, model: "FeedbackModel", state: Table = None) -> None:
        wiring = model._wiring
        _memory.require(24 * int(wiring.heads[-1]), "The model's state", "Use shorter lags.")
        engine = model.network._engine
        super().__init__(engine, wiring.n_inputs, wiring.n_units, wiring.heads, wiring.slots)
        self._model = model
        if state is not None:
            self.state = state

    @property
    def state(self) -> Array:
        """A copy of the state, of shape (n_states,), laid out as `state_layout`. Assignable."""
        return self._history[self._model._wiring.state_slots]

    @state.setter
    def state(self, values: Table) -> None:
        slots = self._model._wiring.state_slots
        state = np.asarray(values, np.float64)
        if state.shape != slots.shape or not np.isfinite(state).all():
            raise ValueError(f"state must be finite numbers of shape {slots.shape}.")
        self._history[slots] = state

    @property
    def state_layout(self) -> tuple[Tap, ...]:
        """What each entry of `state` holds."""
        return self._model.state_layout

    def copy(self) -> "Stepper":
        """Return a stepper of the same model that goes on independently from this state."""
        twin = Stepper(self._model)
        twin._history[:] = self._history
        return twin

    def linearize(self, u_t: Table = None) -> tuple[Array, Array, Array, Array]:
        """Return the derivatives of ``step(u_t)`` at this state, without taking the step.

        For small changes dx of `state` and du of the input, the next state changes by
        ``A @ dx + B @ du`` and the output by ``C @ dx + D @ du``.

        Returns
        -------
        A : array of shape (n_states, n_states)
        B : array of shape (n_states, n_inputs)
        C : array of shape (n_outputs, n_states)
        D : array of shape (n_outputs, n_inputs)
        """
        wiring, network = self._model._wiring, self._model.network
        states, inputs = wiring.state_slots, wiring.heads[: wiring.n_inputs]
        n_slots = int(wiring.heads[-1])
        _memory.require(24 * n_slots**2, "The linearisation", "Use shorter lags.")
        regressors, slopes = self._probe(u_t)
        outputs = np.zeros((wiring.n_outputs, n_slots))
        outputs[:, wiring.slots] = network.jacobian(regressors[None])[0]
        # How each slot of the history depends on each, just before they all move on by one.
        slots = np.eye(n_slots)
        fed = wiring.heads[wiring.n_inputs : -1]
        slots[fed] = 0
        if wiring.n_units:
            first_layer = network.to_arrays(dtype=np.float64)[0][0]
            slots[np.ix_(fed[wiring.n_outputs :], wiring.slots)] = (first_layer * slopes).T
        else:
            slots[fed] = outputs
        moved = slots[states - 1]
        return moved[:, states], moved[:, inputs], outputs[:, states], outputs[:, inputs]

    def _convert(self, row: Table, name: str) -> Array:
        inputs, outputs = self._model._columns()
        if name == "y":
            values = outputs.read(row, name, allow_nan=True)[0]
        elif inputs.count == 0 and np.shape(row) == (0,):
            return np.empty(0)
        else:
            values = inputs.read_inputs(row, name, 1)
        if len(values) != 1:
            raise ValueError(f"{name} has {len(values)} rows, but a step takes one.")
        return np.array(values[0], np.float64)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Stepper, (self._model, self.state)
