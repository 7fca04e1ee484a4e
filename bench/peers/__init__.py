"""The peers. Each function takes a task and returns a job.

Reach a module as ``peers.name``: it is imported on first use, so that a missing library skips
only the peer that needs it.
"""

from importlib import import_module
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if name.startswith("_"):
        raise AttributeError(name)
    return import_module(f"{__name__}.{name}")
