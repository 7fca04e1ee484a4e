"""What the plots share."""

from matplotlib.axes import Axes

from .._ensemble import Ensemble
from .._network import Network


def read_model(model: object) -> tuple[Network | Ensemble, Network]:
    """The model, out of any estimator, and its first network."""
    found = getattr(model, "model_", model)
    if not isinstance(found, Network | Ensemble):
        raise TypeError(
            f"model must be a Network or an Ensemble, not {type(found).__name__}. Fit an estimator "
            "first; of a model with feedback, give its network."
        )
    return found, found.members[0] if isinstance(found, Ensemble) else found


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # only here: it picks a back end, which given axes have already

    return pyplot.subplots(layout="constrained")[1]


def plain(text: object) -> str:
    """A user's name for something, safe from being read as a formula."""
    return str(text).replace("$", r"\$")
