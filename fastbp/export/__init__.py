"""Models as C source or ONNX, which run without Python."""

from typing import Any

from .._extras import needing
from .._files import replacing
from .._types import PathLike

__all__ = ["to_c", "to_onnx"]


def to_c(model: Any, path: PathLike, *, name: str = "net", dtype: Any = "float64") -> None:
    """Write a model, with its scaling, as one C99 file that needs only ``<math.h>``.

    A network or an ensemble becomes ``void net_predict(const double *x, double *y)`` for one row;
    a classifier gives probabilities in the order of `classes`. A model with feedback becomes a
    struct ``net_state`` with ``net_start`` and ``net_step``. The top of the file documents them.

    Parameters
    ----------
    model : Network, Ensemble, NARX or Elman
    path : str or path
        If writing fails, any old file is intact.
    name : str
        The prefix of every name in the file: ASCII letters, digits and underscores.
    dtype : {"float64", "float32"}
        The C type of the arguments and all arithmetic: ``double`` or ``float``.
    """
    from ._c import source_of

    source = source_of(model, name, dtype)
    with replacing(path) as file:
        file.write(source.encode("ascii"))


def to_onnx(model: Any, path: PathLike, *, dtype: Any = None) -> None:
    """Write a network or an ensemble, with its scaling, as an ONNX model. Needs ``onnx``.

    The input ``X`` has shape (rows, n_inputs), for any number of rows. The output ``y`` is what
    `predict` gives; for a classifier, the probabilities in the order of `classes`. Column names
    and classes go into the metadata, as JSON.

    Parameters
    ----------
    model : Network or Ensemble
    path : str or path
        If writing fails, any old file is intact.
    dtype : {"float64", "float32"}, optional
        Of the input, the output and the arithmetic. By default, the model's.
    """
    with needing("onnx"):
        from ._onnx import graph_of

    content = graph_of(model, dtype).SerializeToString()
    with replacing(path) as file:
        file.write(content)
