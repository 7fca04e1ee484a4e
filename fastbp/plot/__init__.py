"""Pictures of runs and models. Each function draws on `ax`, or on a new figure, and returns it."""

from .._extras import needing

with needing("plot"):
    from ._history import history
    from ._network import network
    from ._predictions import regression, residuals
    from ._simulation import simulation
    from ._surface import WeightPath, error_surface

__all__ = [
    "WeightPath",
    "error_surface",
    "history",
    "network",
    "regression",
    "residuals",
    "simulation",
]
