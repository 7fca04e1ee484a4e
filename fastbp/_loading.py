"""Opening a saved model of any kind."""

import os
from importlib import import_module
from typing import Any

from . import _archive
from ._types import PathLike

#: For each kind of model in files, its module and class.
KINDS = {
    "network": ("._network", "Network"),
    "ensemble": ("._ensemble", "Ensemble"),
    "narx": (".dynamics", "NARX"),
    "elman": (".dynamics", "Elman"),
}


def load(path: PathLike) -> Any:
    """Open a model that ``save`` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    The model, of the kind that was saved.

    Raises
    ------
    ValueError
        If the file is truncated, altered, foreign, or from a newer fastbp.
    """
    with open(os.fspath(path), "rb") as file:
        try:
            kind, state = _archive.read(file)
            if kind not in KINDS:
                raise ValueError(f"it holds a {kind!r}; upgrade fastbp if the file is newer")
            module, name = KINDS[kind]
            return getattr(import_module(module, __package__), name)._from_state(state)
        except _archive.DAMAGE as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
            raise ValueError(
                f"{os.fspath(path)!r} is not a model that fastbp can open: {reason}."
            ) from error
