"""Networks from scikit-learn and PyTorch, and back to PyTorch. Each library loads on first use."""

from typing import Any

from .._network import Network

__all__ = ["from_sklearn", "from_torch", "to_torch"]


def from_sklearn(estimator: Any) -> Network:
    """Return the network of a fitted ``MLPRegressor`` or ``MLPClassifier``.

    Parameters
    ----------
    estimator
        The MLP alone, or as the last step of a ``Pipeline`` of ``StandardScaler``; either may be
        inside a ``TransformedTargetRegressor`` with a ``StandardScaler``.

    Returns
    -------
    Network
        The scalers become its scaling, and the columns of a frame its `input_names`. For a
        classifier it gives ``predict_proba``; with two classes, only the column of ``classes_[1]``.
    """
    from ._sklearn import read_estimator

    return read_estimator(estimator)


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
    from ._torch import write_sequential

    return write_sequential(net)
