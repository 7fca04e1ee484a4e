"""The C interface as ctypes functions."""

from collections.abc import Callable
from ctypes import CFUNCTYPE, c_double, c_int, c_ssize_t, c_void_p
from dataclasses import dataclass, field

from ._core.interface import Interface

# Every pointer is void *, which takes an address, any ctypes pointer or an array's `.ctypes`.
_ROW = CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)
_GRADIENT = CFUNCTYPE(
    c_int, c_void_p, c_void_p, c_ssize_t, *[c_void_p] * 3, c_int, c_double, c_void_p, c_void_p
)


@dataclass(frozen=True)
class Handle:
    """The members of ``fastbp_model``, whose contracts are in ``fastbp.h``.

    Buffers are contiguous float64. Each function returns zero for success.

    Attributes
    ----------
    state : int
        The first argument of each function. It is valid while this handle or the model lives.
    predict : ``predict(state, x, y)``
        x has shape (n_inputs,) and y has shape (n_outputs,).
    jacobian : ``jacobian(state, x, J)``
        J has shape (n_outputs, n_inputs).
    gradient : ``gradient(state, weights, n_rows, X, y, sample_weight, kind, threshold, loss, g)``
        None for an ensemble.
    n_inputs, n_outputs, n_weights : int
    model : Network or Ensemble
    """

    state: int
    predict: Callable[..., int] = field(repr=False)
    jacobian: Callable[..., int] = field(repr=False)
    gradient: Callable[..., int] | None = field(repr=False)
    n_inputs: int
    n_outputs: int
    n_weights: int
    model: object


def handle_of(interface: Interface, model: object) -> Handle:
    fields = interface.fields
    return Handle(
        predict=_ROW(fields.pop("predict")),
        jacobian=_ROW(fields.pop("jacobian")),
        gradient=_GRADIENT(address) if (address := fields.pop("gradient")) else None,
        model=model,
        **fields,
    )
