"""Train and run small and medium neural networks on a CPU, fast."""

from importlib import import_module
from typing import TYPE_CHECKING

try:
    from ._core import runtime as _runtime  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"fastbp's compiled core did not load from {__path__[0]}. If that is a source checkout, "
        "Python found it before the installed package: start Python in another folder, or run "
        "`pip install -e .` there."
    ) from error

from ._config import VERSION as __version__
from ._config import get_include, show_config
from ._losses import Huber
from ._network import Network
from ._scaling import Scaling

if TYPE_CHECKING:
    from . import convert as convert
    from . import dask as dask
    from . import dynamics as dynamics
    from . import export as export
    from . import plot as plot
    from . import sklearn as sklearn
    from ._ensemble import Ensemble
    from ._loading import load
    from ._train import train
    from .auto import fit, suggest_hidden
    from .dynamics import NARX, Elman, identify
    from .training.methods import CG, LBFGS, LM, SCG, SGD, Adam, Rprop
    from .training.report import Report

__all__ = [
    "CG",
    "LBFGS",
    "LM",
    "NARX",
    "SCG",
    "SGD",
    "Adam",
    "Elman",
    "Ensemble",
    "Huber",
    "Network",
    "Report",
    "Rprop",
    "Scaling",
    "__version__",
    "fit",
    "get_include",
    "identify",
    "load",
    "show_config",
    "suggest_hidden",
    "train",
]

# These load on first use, so a program that only predicts does not pay for them.
_HOMES = {
    "load": "_loading",
    "train": "_train",
    "Ensemble": "_ensemble",
    "Report": "training.report",
    **dict.fromkeys(["fit", "suggest_hidden"], "auto"),
    **dict.fromkeys(["NARX", "Elman", "identify"], "dynamics"),
    **dict.fromkeys(["CG", "LBFGS", "LM", "SCG", "SGD", "Adam", "Rprop"], "training.methods"),
}
_SUBMODULES = ("convert", "dask", "dynamics", "export", "plot", "sklearn")


def __dir__() -> list[str]:
    return sorted({*__all__, *globals()})


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return import_module(f".{name}", __name__)
        if name not in _HOMES:
            raise AttributeError(f"module 'fastbp' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
        return value
