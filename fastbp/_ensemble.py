"""The mean of several networks, which is what `fastbp.fit` returns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _labels
from ._arguments import number
from ._inputs import as_numbers, chunks
from ._model import Embeddable
from ._network import Network
from ._types import Array, Names, Table
from .uncertainty import normal
from .uncertainty.coverage import Coverage
from .uncertainty.spread import Spread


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
        if not members or not all(isinstance(net, Network) for net in members):
            raise TypeError("members must be a list of one or more Networks.")
        shared = ("n_inputs", "n_outputs", "output", "dtype", "input_names", "output_names")
        for name in shared:
            if any(getattr(net, name) != getattr(members[0], name) for net in members):
                raise ValueError(f"The members differ in {name}, so they have no mean.")
        self._members = tuple(net.copy() for net in members)
        for net in self._members:
            net._weights.flags.writeable = False
        self._classes = self._read_classes(classes)
        #: Whether y was a vector of numbers, and whether it was one column of labels.
        self._flat = self._label_column = False
        self._spread: Spread | None = None
        self._coverage: Coverage | None = None
        #: What `fit` tried, as text, and the most iterations in a member's last run.
        self._account, self._iterations = "", 0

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
        return self._shaped(self._deviation(inputs, threads), one_row)

    def predict_interval(
        self, X: Table, *, level: float = 0.95, threads: int | None = None
    ) -> tuple[Array, Array]:
        """Return ``(low, high)``, which hold a new measurement with probability `level`."""
        reach = normal.half_width(number("level", level, positive=True, below=1))
        mean, deviation = self._normal(X, threads)
        return mean - reach * deviation, mean + reach * deviation

    def probability_between(
        self, X: Table, *, low: Table = None, high: Table = None, threads: int | None = None
    ) -> Array:
        """Return the probability that a new measurement lies between `low` and `high`.

        It is that of a normal distribution with `predict` and `predict_std`, for each output.

        Parameters
        ----------
        X : array or frame of shape (n, n_inputs)
        low, high : float, or array that broadcasts to the shape of `predict`
            Leave one out for a one-sided limit.
        threads : int, optional
        """
        mean, deviation = self._normal(X, threads)
        lower = self._read_limit("low", -np.inf if low is None else low, np.shape(mean))
        upper = self._read_limit("high", np.inf if high is None else high, np.shape(mean))
        if (lower > upper).any():
            raise ValueError("low is above high. Swap them.")
        with np.errstate(over="ignore", invalid="ignore"):
            z = [np.where(np.isinf(at), at, (at - mean) / deviation) for at in (lower, upper)]
        return normal.probability_between(*z)[()]

    def extrapolates(self, X: Table) -> Array:
        """Return a mask, of shape (n,), of the rows outside what training covered.

        Those have an input beyond its training range, or lie far from every cluster of training
        rows: in a hole, or in a combination that never occurred.
        """
        if self._coverage is None:
            raise ValueError("Only an ensemble from fastbp.fit knows what training covered.")
        inputs, one_row = self._members[0]._read_inputs(X)
        outside = self._coverage.excludes(inputs)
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
        inputs, one_row = self._members[0]._read_inputs(X)
        total = self._members[0].predict(inputs, threads=threads)
        if len(self._members) == 1:
            return total, one_row
        part = np.empty_like(total)
        for net in self._members[1:]:
            total += net.predict(inputs, out=part, threads=threads)
        total /= len(self._members)
        return total, one_row

    def _deviation(self, inputs: Array, threads: int | None) -> Array:
        if self._classes is not None:
            raise ValueError("A classifier has no standard deviation. Use predict_proba.")
        if self._spread is None:
            raise ValueError(
                "This ensemble has no calibrated uncertainty. That comes from fastbp.fit, given "
                "rows that it can hold out: not one row, and not an exact table of levels."
            )
        result = np.empty((len(inputs), self.n_outputs))
        for first, rows in chunks(result):
            rows[:] = self._spread.deviation(self._members, inputs[first:][: len(rows)], threads)
        return result

    def _normal(self, X: Table, threads: int | None) -> tuple[Array, Array]:
        deviation = self.predict_std(X, threads=threads)
        return self.predict(X, threads=threads), deviation

    def _read_limit(self, name: str, limit: Table, shape: tuple[int, ...]) -> Array:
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
        return {
            "members": [net.__getstate__() for net in self._members],
            "classes": None if self._classes is None else _labels.encode(self._classes),
            "flat": self._flat,
            "label_column": self._label_column,
            "spread": None if self._spread is None else self._spread.state(),
            "coverage": None if self._coverage is None else self._coverage.state(),
            "account": self._account,
            "iterations": self._iterations,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        Ensemble.__init__(
            self,
            [Network._from_state(member) for member in state["members"]],
            classes=None if state["classes"] is None else _labels.decode(state["classes"]),
        )
        self._flat, self._account = bool(state["flat"]), str(state["account"])
        self._label_column, self._iterations = bool(state["label_column"]), int(state["iterations"])
        if self._flat and (self.n_outputs > 1 or self._classes is not None):
            raise ValueError("only a regression with one output can drop the output axis")
        if state["spread"] is not None:
            self._spread = Spread.from_state(state["spread"], self._members)
        if state["coverage"] is not None:
            self._coverage = Coverage.from_state(state["coverage"], self.n_inputs)

    def __repr__(self) -> str:
        shapes = dict.fromkeys("-".join(map(str, net.sizes)) for net in self._members)
        count = f"{len(self._members)} network{'s' if len(self._members) > 1 else ''}"
        return f"<Ensemble for {self.task}: {count}, {', '.join(shapes)}>"

    def __str__(self) -> str:
        return f"{repr(self)[1:-1]}\n{self._account}".rstrip()
