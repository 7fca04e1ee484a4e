"""Which past value feeds each input of the network, and what the state must hold for that."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._arguments import whole_number
from .._types import Array

#: The longest lag, and the most columns of u or y. Together they bound the state.
MOST_LAG = 10_000
MOST_COLUMNS = 10_000

#: One sorted tuple of lags for each column.
Lags: TypeAlias = tuple[tuple[int, ...], ...]


class Tap(NamedTuple):
    """The value ``signal[t - lag, column]``, when y[t] is the next output.

    Attributes
    ----------
    signal : {"u", "y", "h", "e"}
        An input; an output, measured or else predicted; a recurrent unit; or an innovation, which
        is the measured output less the predicted one, and zero where nothing was measured.
    column, lag : int
    """

    signal: str
    column: int
    lag: int


@dataclass(frozen=True)
class Wiring:
    """The core numbers the signals: the inputs, the outputs or their innovations, the units."""

    n_inputs: int
    n_outputs: int
    n_units: int
    taps: tuple[Tap, ...]

    @cached_property
    def signals(self) -> Array:
        """The number of each tap's signal."""
        first = {"u": 0, "y": self.n_inputs, "e": self.n_inputs}
        first["h"] = self.n_inputs + self.n_outputs
        return np.array([first[tap.signal] + tap.column for tap in self.taps], np.intp)

    @cached_property
    def lags(self) -> Array:
        return np.array([tap.lag for tap in self.taps], np.intp)

    @cached_property
    def heads(self) -> Array:
        """Where each signal's lags, from 0 to its longest, start in a history; then its size."""
        depths = np.zeros(self.n_inputs + self.n_outputs + self.n_units, np.intp)
        np.maximum.at(depths, self.signals, self.lags)
        return np.concatenate([[0], np.cumsum(depths + 1)]).astype(np.intp)

    @cached_property
    def slots(self) -> Array:
        """Each tap's place in a history."""
        return self.heads[self.signals] + self.lags

    @cached_property
    def state_slots(self) -> Array:
        """The places in a history that last from one step to the next."""
        return np.delete(np.arange(self.heads[-1]), self.heads[:-1])

    @cached_property
    def state_layout(self) -> tuple[Tap, ...]:
        counts = {"u": self.n_inputs, "e" if self.n_units else "y": self.n_outputs}
        counts["h"] = self.n_units
        columns = [(signal, column) for signal, n in counts.items() for column in range(n)]
        return tuple(
            Tap(signal, column, lag)
            for (signal, column), size in zip(columns, np.diff(self.heads), strict=True)
            for lag in range(1, size)
        )


def taps_of(signal: str, lags: Lags) -> list[Tap]:
    return [Tap(signal, column, lag) for column, own in enumerate(lags) for lag in own]


def at_most(name: str, value: object, least: int, most: int) -> int:
    if (checked := whole_number(name, value, least)) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {value}.")
    return checked


def _is_list(value: Any) -> bool:
    return isinstance(value, Sized) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0


def _column_lags(name: str, lags: Any, least: int) -> tuple[int, ...]:
    if not _is_list(lags):
        raise TypeError(
            f"{name} has {lags!r} where a list of lags belongs. A bare number is ambiguous: give "
            "[3] for that lag alone, or [1, 2, 3] for every lag up to it."
        )
    checked = [at_most(f"Each of {name}", lag, 0, MOST_LAG) for lag in lags]
    if least and 0 in checked:
        raise ValueError(f"{name} has lag 0, but y[t] cannot be its own input. Start from lag 1.")
    if len(set(checked)) < len(checked):
        raise ValueError(f"{name} repeats a lag. List each once.")
    return tuple(sorted(checked))


def read_lags(name: str, lags: Sequence[Any], n_columns: int, least: int) -> Lags:
    """Lags for every column, from one list for all or a list for each."""
    if not _is_list(lags) or len(lags) == 0 or not _is_list(next(iter(lags))):
        return (_column_lags(name, lags, least),) * n_columns
    if len(lags) != n_columns:
        raise ValueError(
            f"{name} has {len(lags)} lists for {n_columns} columns. Give one list for all columns, "
            "or one for each."
        )
    return tuple(_column_lags(name, own, least) for own in lags)
