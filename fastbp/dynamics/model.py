"""What NARX and Elman share: a network, and the wiring that feeds its past back."""

import warnings
from typing import Any

import numpy as np

from .. import _memory
from .._arguments import read_names, whole_number
from .._model import Model
from .._network import Network
from .._types import Array, Names, Table
from .records import (
    Columns,
    Record,
    complete_starts,
    experiments,
    naming,
    read_record,
    read_records,
)
from .stepper import Stepper
from .wiring import Tap, Wiring


def _doubles(values: Array) -> Array:
    return values.astype(np.float64, copy=False)


def _diverged(result: Any) -> Any:
    warnings.warn("The simulation diverged past all numbers.", RuntimeWarning, stacklevel=3)
    return result


class FeedbackModel(Model):
    """A network whose inputs are present and past values: see :class:`NARX` and :class:`Elman`.

    One step is ``y[t] = network.predict(x)``, where x holds the values that `regressors` names.
    `u` and `y` are arrays or frames with time along the rows, or lists of those for separate
    experiments. Results are float64, in the user's units.
    """

    def _assemble(self, wiring: Wiring, network: Network, warmup: int) -> None:
        if (network.n_inputs, network.n_outputs) != (len(wiring.taps), wiring.n_outputs):
            raise ValueError(
                f"The network has {network.n_inputs} inputs and {network.n_outputs} outputs, but "
                f"the lags need {len(wiring.taps)} and {wiring.n_outputs}."
            )
        if network.output != "linear":
            raise ValueError("A network with feedback needs output='linear'.")
        self._wiring, self._network, self._warmup = wiring, network, warmup
        self._input_names: Names = None
        self._output_names: Names = None

    @property
    def n_inputs(self) -> int:
        """The number of columns of u."""
        return self._wiring.n_inputs

    @property
    def n_outputs(self) -> int:
        """The number of columns of y."""
        return self._wiring.n_outputs

    @property
    def warmup(self) -> int:
        """The fewest starting rows."""
        return self._warmup

    @property
    def network(self) -> Network:
        """The network of one step, from `regressors` to y[t]. It is shared, not a copy."""
        return self._network

    @property
    def regressors(self) -> tuple[Tap, ...]:
        """What each input of `network` holds, as ``(signal, column, lag)``."""
        return self._wiring.taps

    @property
    def state_layout(self) -> tuple[Tap, ...]:
        """What each entry of a stepper's state holds, as ``(signal, column, lag)``.

        For each column of u, then of y (or e, then h): every lag from 1 to its longest.
        """
        return self._wiring.state_layout

    @property
    def weights(self) -> Array:
        """The network's flat writable vector of weights. Assigning to it copies in place."""
        return self._network.weights

    @weights.setter
    def weights(self, values: Table) -> None:
        self._network.weights = values

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the weights."""
        return self._network.dtype

    @property
    def input_names(self) -> Names:
        """The order of the columns of u, if the model learnt from a frame; else None."""
        return self._input_names

    @property
    def output_names(self) -> Names:
        """The order of the columns of y, if the model learnt from a frame; else None."""
        return self._output_names

    def simulate(self, u: Table, y_start: Table, *, steps: int | None = None) -> Any:
        """Run on the model's own outputs.

        Parameters
        ----------
        u : array or frame of shape (n, n_inputs), or None with no input
            Its first rows belong to `y_start`.
        y_start : array or frame of shape (n_start, n_outputs)
            At least `warmup` measured rows. NaN is a missing measurement.
        steps : int
            With no input, how many rows to add.

        Returns
        -------
        array of shape (n, n_outputs), or a list of them for a list of experiments
            First the rows of `y_start`, then the free run. It may differ from a stepper's in the
            last few digits.
        """
        if steps is None and (plain := self._simulate_plain(u, y_start)):
            return plain[0] if plain[1] else _diverged(plain[0])
        listed = self._columns()[1].holds_experiments(y_start)
        results = []
        for place, (drive, start) in experiments(listed, u=u, y_start=y_start):
            with naming(place):
                results.append(self._simulate(drive, start, steps))
        finite = all(np.isfinite(result[-1]).all() for result in results)
        found = results if listed else results[0]
        return found if finite else _diverged(found)

    def predict(self, u: Table, y: Table, *, horizon: int = 1) -> Any:
        """Predict each y[t] from u up to row t and y up to row ``t - horizon``.

        Parameters
        ----------
        u : array or frame of shape (n, n_inputs), or None with no input
        y : array or frame of shape (n, n_outputs)
            The model's own prediction stands in for a NaN.
        horizon : int

        Returns
        -------
        array of shape (n, n_outputs), or a list of them for a list of experiments
            NaN where the history is too short: the first ``warmup + horizon - 1`` rows.
        """
        horizon = whole_number("horizon", horizon, 1)
        inputs, outputs = self._columns()
        results = []
        for record in read_records(u, y, None, inputs, outputs, self._warmup):
            result = np.full(record.y.shape, np.nan)
            if horizon <= len(record) and (begun := self._begin(record)):
                stepper, first = begun
                rest = record.cut(first, len(record))
                stepper._run(_doubles(rest.u), _doubles(rest.y), result[first:], horizon)
                result[: self._warmup + horizon - 1] = np.nan
            results.append(result)
        return results if outputs.holds_experiments(y) else results[0]

    def stepper(self, u_start: Table, y_start: Table) -> Stepper:
        """Return a :class:`Stepper` whose first step is the row after these.

        Parameters
        ----------
        u_start : array or frame of shape (n_start, n_inputs), or None with no input
        y_start : array or frame of shape (n_start, n_outputs)
            At least `warmup` measured rows. NaN is a missing measurement.
        """
        return self._stepper(read_record(u_start, y_start, None, *self._columns(), "_start"))

    def _columns(self) -> tuple[Columns, Columns]:
        inputs = Columns(self.n_inputs, self._input_names)
        return inputs, Columns(self.n_outputs, self._output_names)

    def _begin(self, record: Record) -> tuple[Stepper, int] | None:
        """A stepper at the first row where one can start, and that row; None if there is none."""
        return Stepper(self), 0

    def _starts(self, record: Record) -> Array:
        """The rows before which every output that the state holds was measured."""
        wiring = self._wiring
        depths = np.diff(wiring.heads)[wiring.n_inputs :][: wiring.n_outputs] - 1
        return complete_starts(record.y, depths * (not wiring.n_units), self._warmup)

    def _stepper(self, start: Record) -> Stepper:
        if len(start) < self._warmup:
            raise ValueError(
                f"y_start has {len(start)} rows, but the model needs at least {self._warmup} (its "
                "warmup) to know its state."
            )
        if (begun := self._begin(start)) is None:
            raise ValueError(
                "y_start has only NaN for an output, so nothing gives its state. Measure it."
            )
        stepper, first = begun
        rest = start.cut(first, len(start))
        stepper._run(_doubles(rest.u), _doubles(rest.y), np.empty(rest.y.shape), 1)
        return stepper

    def _simulate(self, u: Table, y_start: Table, steps: int | None) -> Array:
        inputs, outputs = self._columns()
        start, has_missing = outputs.read(y_start, "y_start", allow_nan=True)
        n_start = len(start)
        if steps is not None:
            steps = whole_number("steps", steps, 1)
            _memory.require(8 * steps * self.n_outputs, "The simulation", "Use fewer steps.")
        elif u is None and self.n_inputs == 0:
            raise ValueError("With no input, steps must say how many rows to add.")
        drive = inputs.read_inputs(u, "u", n_start + (steps or 0))
        if len(drive) <= n_start:
            raise ValueError(
                f"y_start has {n_start} rows and u has {len(drive)}, so nothing is left to "
                f"simulate. Give only the first rows of y, such as y[:{self._warmup}]."
            )
        if steps not in (None, len(drive) - n_start):
            raise ValueError(
                f"steps is {steps}, but u has {len(drive) - n_start} rows after those of y_start. "
                "With inputs, leave steps out."
            )
        drive = _doubles(drive)
        if plain := self._simulate_plain(drive, _doubles(start)):
            return plain[0]
        stepper = self._stepper(Record(drive[:n_start], start, None, has_missing))
        result = np.empty((len(drive), self.n_outputs))
        result[:n_start] = start
        # After a warmup of steps, the result itself holds a history with no gaps.
        whole = n_start + self._warmup
        stepper._run(drive[n_start:whole], result[:0], result[n_start:whole], 1)
        if plain := self._simulate_plain(drive[n_start:], result[n_start:whole]):
            result[n_start:] = plain[0]
        else:
            stepper._run(drive[whole:], result[:0], result[whole:], 1)
        return result

    def _simulate_plain(self, u: Table, y_start: Table) -> tuple[Array, bool] | None:
        """A quicker way for clean arrays, if there is one: the result, and whether it is finite."""
        return None

    def __getstate__(self) -> dict[str, Any]:
        return {
            "network": self._network.__getstate__(),
            "input_names": self._input_names,
            "output_names": self._output_names,
        }

    def _restore_names(self, state: dict[str, Any]) -> None:
        self._input_names = read_names(state["input_names"], self.n_inputs)
        self._output_names = read_names(state["output_names"], self.n_outputs)
