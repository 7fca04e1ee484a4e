"""What the plots share."""

from matplotlib.axes import Axes


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # only here: it picks a back end, which given axes have already

    return pyplot.subplots(layout="constrained")[1]


def plain(text: object) -> str:
    """A user's name for something, safe from being read as a formula."""
    return str(text).replace("$", r"\$")
