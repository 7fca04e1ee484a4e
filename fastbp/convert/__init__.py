"""Networks from scikit-learn and PyTorch, and back to PyTorch. Each library loads on first use."""

from typing import Any, Literal, overload

from .._ensemble import Ensemble
from .._extras import needing
from .._network import Network

__all__ = ["from_sklearn", "from_torch", "to_torch"]


@overload
def from_sklearn(estimator: Any, *, labels: Literal[False] = False) -> Network: ...
@overload
def from_sklearn(estimator: Any, *, labels: Literal[True]) -> Ensemble: ...
def from_sklearn(estimator: Any, *, labels: bool = False) -> Network | Ensemble:
    """Return the network of a fitted ``MLPRegressor`` or ``MLPClassifier``.

    Parameters
    ----------
    estimator
        The MLP alone, or as the last step of a ``Pipeline`` of ``StandardScaler``; either may be
        inside a ``TransformedTargetRegressor`` with a ``StandardScaler``.
    labels : bool
        For a classifier: return an :class:`~fastbp.Ensemble` of one network, whose `classes`,
        `predict` and `predict_proba` are the estimator's.

    Returns
    -------
    Network, or Ensemble with `labels`
        The scalers become its scaling, and the columns of a frame its `input_names`. A
        classifier's network gives ``predict_proba``, of shape (n, n_classes); with two classes,
        only the column of ``classes_[1]``.
    """
    from ._sklearn import read_estimator

    return read_estimator(estimator, labels)


def from_torch(sequential: Any) -> Network:
    """Return the network that a ``torch.nn.Sequential`` computes in evaluation mode.

    Parameters
    ----------
    sequential
        Of ``Linear``, ``Tanh``, ``Sigmoid``, ``ReLU``, ``Softplus``, ``SiLU``, ``Identity``,
        ``Flatten``, ``Dropout``, further ``Sequential``, and last any ``Softmax``.

    Returns
    -------
    Network
        With copies of the weights: float64 if any of them is, and else float32.
    """
    with needing("torch"):
        from ._torch import read_sequential

    return read_sequential(sequential)


def to_torch(net: Network) -> Any:
    """Return a ``torch.nn.Sequential`` that computes ``net.predict``, in the network's dtype.

    The scaling is folded into the first and last ``Linear``. What PyTorch has no layer for comes
    from `fastbp.convert.torch_layers`: ``Sin``, ``Bypass``, and a ``Shift`` for inputs so far from
    zero that folding would lose digits.
    """
    if not isinstance(net, Network):
        raise TypeError(
            f"to_torch takes a Network, not {type(net).__name__}. Convert an Ensemble's members "
            "one by one."
        )
    with needing("torch"):
        from ._torch import write_sequential

    return write_sequential(net)
