"""The feed-forward network."""

import zlib
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from . import _arrays, _frames, _memory, _scaling
from ._arguments import read_dtype, read_names, whole_number
from ._core import jacobian as passes
from ._core import sums
from ._core.engine import Engine
from ._core.gram import Gram
from ._core.predict import predict as _predict
from ._core.vectors import aligned_zeros, is_surely_finite, total
from ._dataset import Dataset, Moments, read_dataset
from ._initialisation import initialise
from ._inputs import as_matrix, check_finite
from ._layout import Layout, read_layout
from ._losses import Huber, Loss, choose_loss
from ._model import Embeddable
from ._names import ACTIVATIONS, OUTPUTS
from ._scaling import Scaling
from ._types import Array, Names, Table


class Network(Embeddable):
    """A feed-forward network, with the scaling of its inputs and outputs built in.

    X, y, predictions and Jacobians are in the user's units. Weights, their gradients and losses
    belong to the scaled problem. Any number of threads may read one network at once.

    Parameters
    ----------
    sizes : sequence of int
        The inputs, each hidden layer and the outputs, such as ``[8, 20, 1]``.
    activation : str or sequence of str
        One name, or one for each hidden layer: ``tanh``, ``logistic``, ``relu``, ``softplus``,
        ``silu``, ``sin`` or ``linear``.
    output : {"linear", "logistic", "softmax"}
    bypass : bool
        Add a matrix straight from the inputs to the raw outputs.
    dtype : {"float64", "float32"}
    seed : int or None
        For the starting weights. None draws fresh ones.
    """

    _kind = "network"

    def __init__(
        self,
        sizes: Sequence[int],
        *,
        activation: str | Sequence[str] = "tanh",
        output: str = "linear",
        bypass: bool = False,
        dtype: Any = "float64",
        seed: int | None = 0,
    ) -> None:
        self._allocate(read_layout(sizes, activation, output, bypass), read_dtype(dtype))
        initialise(
            self._layout, self._weights, None if seed is None else whole_number("seed", seed)
        )
        self._initial: int | None = zlib.crc32(self._weights.data)

    def _allocate(self, layout: Layout, dtype: np.dtype[Any]) -> None:
        _memory.require(
            layout.n_weights * dtype.itemsize,
            f"A network of {layout.n_weights:,} weights",
            "Use smaller layers.",
        )
        self._layout = layout
        self._weights = aligned_zeros(layout.n_weights, dtype)
        codes = [ACTIVATIONS.index(name) for name in layout.activations]
        output = OUTPUTS.index(layout.output)
        self._engine = Engine(layout.sizes, codes, output, layout.bypass, self._weights)
        self._scaling: Scaling | None = None
        self._input_names: Names = None
        self._output_names: Names = None
        self._initial = None

    @classmethod
    def from_arrays(
        cls,
        layers: Sequence[tuple[Table, Table]],
        *,
        activation: str | Sequence[str] = "tanh",
        output: str = "linear",
    ) -> "Network":
        """Build the network that computes ``x @ W + b`` layer by layer, with no scaling.

        Parameters
        ----------
        layers : sequence of (W, b)
            W has shape (n_in, n_out) and b has shape (n_out,). A last pair ``(B, None)`` is the
            bypass. The network is float32 if every array is, and else float64.
        activation, output
            As for :class:`Network`.
        """
        sizes, bypass, weights = _arrays.join_layers(layers)
        net = cls.__new__(cls)
        net._allocate(read_layout(sizes, activation, output, bypass), weights.dtype)
        net.weights = weights
        return net

    def to_arrays(self, *, dtype: Any = None) -> list[tuple[Array, Array | None]]:
        """Return copies ``[(W, b), ...]`` with the scaling folded in; any bypass is ``(B, None)``.

        By default they have the network's dtype if it has no scaling, and else float64, since
        folding a large offset into float32 would lose digits.
        """
        if dtype is None:
            dtype = self.dtype if self._scaling is None else np.float64
        weights = self._weights.astype(np.float64)
        if self._scaling is not None:
            _arrays.fold_scaling(self._layout, weights, self._scaling)
        return self._layout.split(weights.astype(read_dtype(dtype), copy=False))

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, of units in each hidden layer, and of outputs."""
        return self._layout.sizes

    @property
    def n_inputs(self) -> int:
        """The number of inputs."""
        return self._layout.sizes[0]

    @property
    def n_outputs(self) -> int:
        """The number of outputs."""
        return self._layout.sizes[-1]

    @property
    def activation(self) -> tuple[str, ...]:
        """The activation of each hidden layer."""
        return self._layout.activations

    @property
    def output(self) -> str:
        """The output function."""
        return self._layout.output

    @property
    def bypass(self) -> bool:
        """Whether a matrix joins the inputs straight to the raw outputs."""
        return self._layout.bypass

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the weights and the predictions."""
        return self._weights.dtype

    @property
    def weights(self) -> Array:
        """One flat writable vector: for each layer W (row-major) then b; last, any bypass.

        Assigning to it copies in place.
        """
        return self._weights.view()

    @weights.setter
    def weights(self, values: Table) -> None:
        if np.shape(values) != self._weights.shape:
            raise ValueError(
                f"weights must have shape {self._weights.shape}, not {np.shape(values)}."
            )
        np.copyto(self._weights, values)

    @property
    def input_names(self) -> Names:
        """The order of the input columns, if the network learnt from a frame; else None."""
        return self._input_names

    @input_names.setter
    def input_names(self, names: Sequence[str] | None) -> None:
        self._check_writable()
        self._input_names = read_names(names, self.n_inputs)

    @property
    def output_names(self) -> Names:
        """The order of the output columns, if y was a frame; else None."""
        return self._output_names

    @property
    def scaling(self) -> Scaling | None:
        """The :class:`Scaling` in use, or None. Assigning one keeps the weights as they are."""
        return self._scaling

    @scaling.setter
    def scaling(self, scaling: Scaling | None) -> None:
        self._check_writable()
        used = _scaling.identity(self.n_inputs, self.n_outputs) if scaling is None else scaling
        lengths = [self.n_inputs, self.n_inputs, self.n_outputs, self.n_outputs]
        if not isinstance(used, Scaling) or list(map(len, vars(used).values())) != lengths:
            raise ValueError("scaling must be a Scaling of this network's inputs and outputs.")
        if self.output != "linear" and (used.y_offset.any() or (used.y_scale != 1).any()):
            raise ValueError("Only linear outputs are scaled.")
        self._engine.set_scaling(used.x_offset, used.x_gain, used.y_offset, used.y_scale)
        self._scaling = scaling

    def set_scaling(self, X: Table, y: Table, *, sample_weight: Table = None) -> None:
        """Standardise inputs and linear outputs by these rows.

        The weights stay as they are, so the function in the user's units changes.

        Parameters
        ----------
        X : array or frame of shape (n, n_inputs)
        y : array or frame of shape (n, n_outputs), or (n,) for one output
        sample_weight : array of shape (n,), optional
        """
        data = self._read(X, y, sample_weight)
        self._standardise(data.moments(data.X), data.moments(data.y))
        self._adopt_names(data.input_names, data.output_names)

    def predict(self, X: Table, *, out: Array | None = None, threads: int | None = None) -> Array:
        """Return the outputs, of shape (n, n_outputs), or (n_outputs,) for one flat row.

        Parameters
        ----------
        X : array or frame of shape (n, n_inputs), or one row of shape (n_inputs,)
            With one input, a vector is a column of rows.
        out : float32 or float64 array of the result's shape, optional
        threads : int, optional
            By default, what CPU affinity, ``OMP_NUM_THREADS`` and threadpoolctl allow.
        """
        y = _predict(self._engine, X, out, threads)
        if y is None:
            inputs, names, one_row = as_matrix(X, "X", self.n_inputs, self._input_names)
            y = _predict(self._engine, inputs[0] if one_row else inputs, out, threads)
            if y is None:
                self._refuse(inputs, names)
        return y

    def jacobian(self, X: Table, *, threads: int | None = None) -> Array:
        """Return dy/dx, of shape (n, n_outputs, n_inputs), without the first axis for one row."""
        inputs, names, one_row = as_matrix(X, "X", self.n_inputs, self._input_names)
        _memory.require(inputs.size * self.n_outputs * 8, "The Jacobian", "Pass fewer rows.")
        repeats = len(inputs) > 1 and {self.output, *self.activation} == {"linear"}
        if repeats:
            check_finite(inputs, "X", names)
        jacobian = passes.jacobian(self._engine, inputs[:1] if repeats else inputs, threads)
        if jacobian is None:
            self._refuse(inputs, names)
        if repeats:
            return jacobian.repeat(len(inputs), axis=0)
        return jacobian[0] if one_row else jacobian

    def backward(self, X: Table, dy: Table, *, threads: int | None = None) -> tuple[Array, Array]:
        """Backpropagate a front end's own loss, whose gradient for ``predict(X)`` is `dy`.

        Returns
        -------
        weight_gradient : float64 array of the shape of `weights`
            Summed over the rows.
        input_gradient : array of shape (n, n_inputs), or (n_inputs,) for one flat row
        """
        inputs, one_row = self._read_inputs(X, dy=dy)
        pull, names, _ = as_matrix(dy, "dy", self.n_outputs, self._output_names)
        if len(pull) != len(inputs):
            raise ValueError(f"X has {len(inputs)} rows, but dy has {len(pull)}.")
        check_finite(pull, "dy", names)
        weight_gradient, input_gradient = sums.backpropagate(self._engine, inputs, pull, threads)
        return weight_gradient, input_gradient[0] if one_row else input_gradient

    def gradient(
        self,
        X: Table,
        y: Table,
        *,
        loss: str | Huber | None = None,
        sample_weight: Table = None,
        threads: int | None = None,
    ) -> tuple[float, Array]:
        """Return the mean loss and its gradient, a float64 array of the shape of `weights`.

        Parameters
        ----------
        X : array or frame of shape (n, n_inputs)
        y : array or frame of shape (n, n_outputs), or (n,) for one output
            NaN marks a missing cell.
        loss : {"squared", "huber", "cross_entropy"} or Huber, optional
            By default, half the squared error for a linear output, and else the cross-entropy.
        sample_weight : array of shape (n,), optional
        threads : int, optional
        """
        chosen = choose_loss(loss, self.output)
        data = self._read(X, y, sample_weight, chosen, check_inputs=False)
        losses, gradient = sums.loss_and_gradient(
            self._engine, self._weights, data.rows, chosen.criterion(), True, threads
        )
        # An input that is not finite spoils the gradient of each weight that it feeds.
        n_inputs, n_units = self.sizes[:2]
        if not is_surely_finite(gradient[: n_inputs * n_units : n_units].copy()):
            check_finite(data.X, "X", data.input_names)
        return total(losses), gradient

    def normal_equations(
        self,
        X: Table,
        y: Table,
        *,
        loss: str | Huber | None = None,
        sample_weight: Table = None,
        threads: int | None = None,
    ) -> tuple[float, Array, Array]:
        """Return the loss, its gradient and the Gauss-Newton matrix, all computed in float64.

        The arguments are those of :meth:`gradient`. The matrix has shape (n_weights, n_weights);
        for the squared loss it is JᵀJ / n.
        """
        chosen = choose_loss(loss, self.output)
        data = self._read(X, y, sample_weight, chosen)
        n = len(self._weights)
        separable = self._is_separable(chosen, data)
        _memory.require(
            8 * n * n + Gram.bytes_needed(self._engine, separable),
            f"The Gauss-Newton matrix of {n:,} weights",
            "Use a smaller network; fastbp.train does without the matrix where it must.",
        )
        weights, matrix = self._weights.astype(np.float64), np.empty((n, n))
        arguments = weights, data.rows, chosen.criterion()
        losses, gradient = sums.loss_and_gradient(self._engine, *arguments, True, threads)
        Gram(self._engine, 8, separable).build(*arguments, matrix, threads, symmetric=True)
        return total(losses), gradient, matrix

    def _refuse(self, inputs: Array, names: Names) -> NoReturn:
        check_finite(inputs, "X", names)
        raise ValueError(f"X has values that overflow {self.dtype} once they are scaled.")

    def _read_inputs(self, X: Table, **paired: Table) -> tuple[Array, bool]:
        """Checked rows, in the order of any `paired` tables, and whether they were one flat row."""
        inputs, names, one_row = as_matrix(X, "X", self.n_inputs, self._input_names)
        check_finite(inputs, "X", names)
        if paired and not one_row:
            _frames.check_row_order(X=X, **paired)
        return inputs, one_row

    def _read(
        self,
        X: Table,
        y: Table,
        sample_weight: Table,
        loss: Loss | None = None,
        *,
        check_inputs: bool = True,
        like: Dataset | None = None,
    ) -> Dataset:
        """Checked rows, with columns in this network's order, or else in that of `like`."""
        data = read_dataset(
            X,
            y,
            sample_weight,
            n_inputs=self.n_inputs,
            n_outputs=self.n_outputs,
            input_names=self._input_names or (like.input_names if like else None),
            output_names=self._output_names or (like.output_names if like else None),
            check_inputs=check_inputs,
        )
        if loss is not None and loss.name == "cross_entropy":
            data.check_probabilities(exclusive=self.output == "softmax")
        return data

    def _is_separable(self, loss: Loss, data: Dataset) -> bool:
        """Whether the loss's curvature is a weight for the row times a weight for the output."""
        plain = loss.name == "squared" and self.output == "linear" and not data.has_missing
        return plain or self.n_outputs == 1

    def _check_writable(self) -> None:
        if not self._weights.flags.writeable:
            raise ValueError("This network is a read-only member of an ensemble. Use its copy().")

    def _is_fresh(self) -> bool:
        """Whether nobody has chosen its function yet."""
        untouched = self._scaling is None and self._initial is not None
        return untouched and self._initial == zlib.crc32(self._weights.data)

    def _standardise(self, inputs: Moments, targets: Moments) -> None:
        _scaling.check_measured(targets)
        scaled = targets if self.output == "linear" else None
        self.scaling = _scaling.standardise(inputs, scaled, self.n_outputs)

    def _adopt_names(self, input_names: Names, output_names: Names) -> None:
        self._input_names = self._input_names or input_names
        self._output_names = self._output_names or output_names

    def __getstate__(self) -> dict[str, Any]:
        return {
            "sizes": self.sizes,
            "activation": self.activation,
            "output": self.output,
            "bypass": self.bypass,
            "weights": self._weights,
            "scaling": None if self._scaling is None else dict(vars(self._scaling)),
            "input_names": self._input_names,
            "output_names": self._output_names,
            "fresh": self._is_fresh(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        layout = read_layout(state["sizes"], state["activation"], state["output"], state["bypass"])
        weights = state["weights"]
        if weights.shape != (layout.n_weights,):
            raise ValueError("the weights do not fit the layers")
        self._allocate(layout, read_dtype(weights.dtype.name))
        self.weights = weights
        if state["scaling"] is not None:
            self.scaling = Scaling(**state["scaling"])
        self._input_names = read_names(state["input_names"], self.n_inputs)
        self._output_names = read_names(state["output_names"], self.n_outputs)
        self._initial = zlib.crc32(self._weights.data) if state["fresh"] else None

    def __repr__(self) -> str:
        names = self.activation
        activation = names[0] if len(set(names)) == 1 else list(names)
        return (
            f"Network({list(self.sizes)}, activation={activation!r}, output={self.output!r}, "
            f"bypass={self.bypass}, dtype={self.dtype.name!r})"
        )
