"""The mean of several networks, which is what `fastbp.fit` returns."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from . import _frames, _labels
from ._arguments import number
from ._core import variance
from ._core.rows import Rows
from ._inputs import as_matrix, as_numbers
from ._model import Embeddable
from ._network import Network
from ._types import Array, Names, Table
from .uncertainty import normal
from .uncertainty.assessment import Assessment, Deferred
from .uncertainty.coverage import Coverage
from .uncertainty.spread import Spread

#: Intervals are computed in pieces of this many inputs and outputs, which stay in the cache, but
#: of enough rows to share among threads.
PIECE_CELLS, PIECE_ROWS = 2**16, 512


class Ensemble(Embeddable):
    """The plain mean of read-only networks. :func:`fastbp.fit` makes one.

    With ``mean = sum(net.predict(X) for net in members) / len(members)``, by the members' output:

    - ``linear``: a regression. `predict` is the mean.
    - ``softmax``: one output for each of `classes`, even for two. `predict_proba` is the mean, and
      `predict` the class with the highest.
    - ``logistic``: several labels in a row. `predict_proba` is the mean, and `predict` is 1 where
      that is above a half.

    An ensemble fitted on a 1-D y drops the output axis from every result; its members do not. One
    flat row drops the row axis. Any number of threads may use an ensemble at once.

    Parameters
    ----------
    members : sequence of Network
        They are copied. Their inputs, outputs, names and dtype must agree; the rest may differ.
    classes : sequence, optional
        The label of each output of softmax or logistic members. By default 0, 1, ...
    """

    _kind = "ensemble"

    def __init__(self, members: Sequence[Network], *, classes: Table = None) -> None:
        members = list(members)
        if not all(isinstance(net, Network) for net in members):
            raise TypeError("members must be a list of one or more Networks.")
        self._take([net.copy() for net in members], classes)

    @classmethod
    def _of(cls, members: Sequence[Network], classes: Table = None) -> "Ensemble":
        """Of networks that nothing else will change, so they need no copy."""
        model = cls.__new__(cls)
        model._take(members, classes)
        return model

    def _take(self, members: Sequence[Network], classes: Table) -> None:
        if not members:
            raise TypeError("members must be a list of one or more Networks.")
        for name in ("n_inputs", "n_outputs", "output", "dtype", "input_names", "output_names"):
            if len({getattr(net, name) for net in members}) > 1:
                raise ValueError(f"The members differ in {name}, so they have no mean.")
        self._members = tuple(members)
        for net in self._members:
            net._weights.flags.writeable = False
        self._classes = self._read_classes(classes)
        #: Whether y was a vector of numbers, and whether it was one column of labels.
        self._flat = self._label_column = False
        self._assessed: Assessment | Deferred = Assessment()
        #: The most iterations in a member's last run.
        self._iterations = 0

    @property
    def _assessment(self) -> Assessment:
        return self._assessed() if isinstance(self._assessed, Deferred) else self._assessed

    def _round_to(self, dtype: np.dtype[Any]) -> None:
        self._members = tuple(
            Network._from_state(net.__getstate__() | {"weights": net.weights.astype(dtype)})
            for net in self._members
        )
        for net in self._members:
            net._weights.flags.writeable = False

    def _read_classes(self, classes: Table) -> Array | None:
        if self._members[0].output == "linear":
            if classes is not None:
                raise ValueError("classes needs members with a softmax or logistic output.")
            return None
        labels = np.arange(self.n_outputs) if classes is None else np.array(classes)
        if labels.shape != (self.n_outputs,) or len(set(labels.tolist())) != len(labels):
            raise ValueError(f"classes must be {self.n_outputs} distinct labels, one an output.")
        labels.flags.writeable = False
        return labels

    @property
    def members(self) -> tuple[Network, ...]:
        """The networks. They are read-only: to train one, take its ``copy()``."""
        return self._members

    @property
    def task(self) -> str:
        """``"regression"`` or ``"classification"``."""
        return "regression" if self._classes is None else "classification"

    @property
    def classes(self) -> Array | None:
        """The label of each column of `predict_proba`; None for a regression."""
        return self._classes

    @property
    def n_inputs(self) -> int:
        """The number of inputs."""
        return self._members[0].n_inputs

    @property
    def n_outputs(self) -> int:
        """The number of each member's outputs: of targets, or of classes."""
        return self._members[0].n_outputs

    @property
    def input_names(self) -> Names:
        """The order of the input columns, if the model learnt from a frame; else None."""
        return self._members[0].input_names

    @property
    def output_names(self) -> Names:
        """The order of the output columns, if y was a frame; else None."""
        return self._members[0].output_names

    def predict(self, X: Table, *, threads: int | None = None) -> Array:
        """Return the members' mean, in the shape of the y that was fitted; or labels.

        Parameters
        ----------
        X : array or frame of shape (n, n_inputs), or one row of shape (n_inputs,)
            With one input, a vector is a column of rows.
        threads : int, optional
        """
        mean, one_row = self._mean(X, threads)
        if self._classes is None:
            return self._shaped(mean, one_row)
        if self._members[0].output == "logistic":
            return self._shaped((mean > 0.5).astype(np.int64), one_row)
        places = mean.argmax(axis=1, keepdims=self._label_column)
        return self._shaped(self._classes[places], one_row)

    def predict_proba(self, X: Table, *, threads: int | None = None) -> Array:
        """Return the probability of each of `classes`, of shape (n, n_classes)."""
        if self._classes is None:
            raise ValueError(
                "predict_proba is for task='classification'. A regression has probability_between."
            )
        return self._shaped(*self._mean(X, threads))

    def predict_std(self, X: Table, *, threads: int | None = None) -> Array:
        """Return the standard deviation of a new measurement of y, in the shape of `predict`.

        It holds the noise, the uncertainty of the weights and the members' disagreement, and is
        calibrated on held-out rows.
        """
        inputs, one_row = self._members[0]._read_inputs(X)
        result = np.empty((len(inputs), self.n_outputs))
        for rows, _, deviation in self._normals(inputs, threads):
            result[rows] = deviation
        return self._shaped(result, one_row)

    def predict_interval(
        self, X: Table, *, level: float = 0.95, threads: int | None = None
    ) -> tuple[Array, Array]:
        """Return ``(low, high)``, which hold a new measurement with probability `level`.

        Each has the shape of `predict`.
        """
        reach = normal.half_width(number("level", level, positive=True, below=1))
        inputs, one_row = self._members[0]._read_inputs(X)
        low, high = (np.empty((len(inputs), self.n_outputs)) for _ in range(2))
        for rows, mean, deviation in self._normals(inputs, threads):
            deviation *= reach
            low[rows], high[rows] = mean - deviation, mean + deviation
        return self._shaped(low, one_row), self._shaped(high, one_row)

    def probability_between(
        self, X: Table, *, low: Table = None, high: Table = None, threads: int | None = None
    ) -> Array:
        """Return the probability that a new measurement lies between `low` and `high`.

        It is that of a normal distribution with `predict` and `predict_std`, for each output.

        Parameters
        ----------
        X : array or frame of shape (n, n_inputs)
        low, high : float, or array that broadcasts to the shape of `predict`
            Leave one out for a one-sided limit. With several outputs, a series holds a limit for
            each, matched by name.
        threads : int, optional
        """
        inputs, one_row = self._members[0]._read_inputs(X, low=low, high=high)
        result = np.empty((len(inputs), self.n_outputs))
        shape = np.shape(self._shaped(result, one_row))
        lower, upper = (
            self._read_limit(name, default if limit is None else limit, shape).reshape(result.shape)
            for name, limit, default in (("low", low, -np.inf), ("high", high, np.inf))
        )
        if (lower > upper).any():
            raise ValueError("low is above high. Swap them.")
        for rows, mean, deviation in self._normals(inputs, threads):
            limits = lower[rows], upper[rows]
            with np.errstate(over="ignore", invalid="ignore"):
                z = [np.where(np.isinf(at), at, (at - mean) / deviation) for at in limits]
            result[rows] = normal.probability_between(*z)
        return self._shaped(result, one_row)

    def extrapolates(self, X: Table) -> Array:
        """Return a mask, of shape (n,), of the rows outside what training covered.

        Those have an input beyond its training range, or lie far from every cluster of training
        rows: in a hole, or in a combination that never occurred.
        """
        if (coverage := self._assessment.coverage) is None:
            raise ValueError("Only an ensemble from fastbp.fit knows what training covered.")
        inputs, one_row = self._members[0]._read_inputs(X)
        outside = coverage.excludes(inputs)
        return outside[0] if one_row else outside

    def jacobian(self, X: Table, *, threads: int | None = None) -> Array:
        """Return dy/dx, of shape (n, n_outputs, n_inputs); of the probabilities, for classes."""
        inputs, one_row = self._members[0]._read_inputs(X)
        total = self._members[0].jacobian(inputs, threads=threads)
        for net in self._members[1:]:
            total += net.jacobian(inputs, threads=threads)
        total /= len(self._members)
        return self._shaped(total, one_row)

    def _mean(self, X: Table, threads: int | None) -> tuple[Array, bool]:
        first = self._members[0]
        if len(self._members) == 1:
            y = first.predict(X, threads=threads)
            return (y[None], True) if y.ndim == 1 else (y, False)
        inputs, names, one_row = as_matrix(X, "X", first.n_inputs, first.input_names)
        total = variance.total([net._engine for net in self._members], Rows(inputs), threads)
        if total is None:
            first._refuse(inputs, names)
        total /= len(self._members)
        return total, one_row

    def _normals(self, inputs: Array, threads: int | None) -> Iterator[tuple[slice, Array, Array]]:
        """Pieces of the rows, each with its means and deviations."""
        if self._classes is not None:
            raise ValueError("A classifier has no standard deviation. Use predict_proba.")
        if (spread := self._assessment.spread) is None:
            raise ValueError(
                "This ensemble has no calibrated uncertainty. That comes from fastbp.fit, given "
                "rows that it can hold out: not one row, and not an exact table of levels."
            )
        step = max(PIECE_ROWS, PIECE_CELLS // (self.n_inputs + self.n_outputs))
        for first in range(0, len(inputs), step):
            rows = slice(first, first + step)
            yield rows, *spread.normal(self._members, inputs[rows], threads)

    def _read_limit(self, name: str, limit: Table, shape: tuple[int, ...]) -> Array:
        if _frames.is_series(limit) and self.n_outputs > 1:
            limit = as_matrix(limit, name, self.n_outputs, self.output_names)[0][0]
        values = as_numbers(limit, name, self.output_names)[0].astype(np.float64)
        if np.isnan(values).any():
            raise ValueError(f"{name} holds NaN. Use infinity for no limit.")
        try:
            return np.broadcast_to(values.reshape(()) if values.size == 1 else values, shape)
        except ValueError:
            raise ValueError(
                f"{name} has shape {values.shape}, but the predictions have shape {shape}."
            ) from None

    def _shaped(self, rows: Array, one_row: bool) -> Array:
        """Without the axes that the user's own y and X lacked."""
        if self._flat:
            rows = rows[:, 0]
        return rows[0] if one_row else rows

    def __getstate__(self) -> dict[str, Any]:
        assessment = self._assessment
        return {
            "members": [net.__getstate__() for net in self._members],
            "classes": None if self._classes is None else _labels.encode(self._classes),
            "flat": self._flat,
            "label_column": self._label_column,
            "spread": assessment.spread and assessment.spread.state(),
            "coverage": assessment.coverage and assessment.coverage.state(),
            "account": assessment.account,
            "iterations": self._iterations,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._take(
            [Network._from_state(member) for member in state["members"]],
            None if state["classes"] is None else _labels.decode(state["classes"]),
        )
        self._flat = bool(state["flat"])
        self._label_column, self._iterations = bool(state["label_column"]), int(state["iterations"])
        if self._flat and (self.n_outputs > 1 or self._classes is not None):
            raise ValueError("only a regression with one output can drop the output axis")
        spread, coverage = state["spread"], state["coverage"]
        self._assessed = Assessment(
            None if spread is None else Spread.from_state(spread, self._members),
            None if coverage is None else Coverage.from_state(coverage, self.n_inputs),
            str(state["account"]),
        )

    def __repr__(self) -> str:
        shapes = dict.fromkeys("-".join(map(str, net.sizes)) for net in self._members)
        count = f"{len(self._members)} network{'s' if len(self._members) > 1 else ''}"
        return f"<Ensemble for {self.task}: {count}, {', '.join(shapes)}>"

    def __str__(self) -> str:
        return f"{repr(self)[1:-1]}\n{self._assessment.account}".rstrip()
