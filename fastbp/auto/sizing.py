"""Sizes and budgets. They count work, never seconds, so that a seed always gives one model."""

import math

from .._arguments import whole_number

#: The work that one network may take at 1,000 rows, in multiply-adds: about 0.1 s.
WORK_AT_1000_ROWS = 7e9
#: A size has at least this many units where the rows allow: fewer are slow to leave a plateau.
FEWEST_UNITS = 8
#: The penalty keeps a network honest down to about this many target values for each weight.
VALUES_PER_WEIGHT = 2


def suggest_hidden(n_rows: int, n_inputs: int, n_outputs: int = 1) -> int:
    """Return a first guess at the units of one hidden layer.

    It is the classic rule, inputs plus outputs, raised to 8 and then lowered until there are two
    target values for each weight. It is never below 2. :func:`fit` starts its search near here.

    Parameters
    ----------
    n_rows, n_inputs, n_outputs : int
    """
    n_rows = whole_number("n_rows", n_rows, 1)
    n_inputs = whole_number("n_inputs", n_inputs, 1)
    n_outputs = whole_number("n_outputs", n_outputs, 1)
    supported = n_rows * n_outputs // (VALUES_PER_WEIGHT * (n_inputs + 1 + n_outputs))
    return max(2, min(max(n_inputs + n_outputs, FEWEST_UNITS), supported))


def allowance(n_rows: int) -> float:
    """The work for one network. Beyond 10,000 rows it grows slowly, so a million take minutes."""
    thousands = max(n_rows, 500) / 1000
    return WORK_AT_1000_ROWS * min(thousands, 10) ** 1.25 * max(thousands / 10, 1) ** 0.25


def rows_to_compare(n_rows: int) -> float:
    """The held-out rows on which recipes are compared: all of a small set, a fold of a large."""
    return min(n_rows, 18 * math.sqrt(n_rows))


def default_members(n_rows: int) -> int:
    """Restarts differ less, and cost more, the more rows there are."""
    return 10 if n_rows < 3000 else 6 if n_rows < 50_000 else 4
