"""Sums that do not depend on the order of their terms.

A total holds a vector of sums and their rounding errors. Rounded to float64, it is the same however
its terms were grouped, so it does not matter which worker held which chunk.
"""

from collections.abc import Iterable

import numpy as np

from .._core.totals import add_terms
from .._types import Array
from ._chunks import aligned


def weighted_total(means: Iterable[tuple[float, Array]]) -> Array | None:
    """The sum of the weights, then the weighted sum of vectors or of matrices' upper triangles.

    The means are overwritten. None stands for a sum of no terms.
    """
    total = None
    for weight, mean in means:
        terms = np.atleast_2d(mean)
        if total is None:
            total = np.zeros((2, 1 + terms.size - len(terms) * (len(terms) - 1) // 2))
        terms *= weight
        add_terms(total, 0, np.full((1, 1), weight))
        add_terms(total, 1, terms)
    return total


def add_up(totals: Iterable[Array | None]) -> Array | None:
    parts = [total for total in totals if total is not None]
    if len(parts) < 2:
        return parts[0] if parts else None
    result = parts[0].copy()
    for part in parts[1:]:
        add_terms(result, 0, aligned(part[:1]))
        result[1] += part[1]
    return result


def mean_of(total: Array) -> Array:
    sums = total[0] + total[1]
    return sums[1:] / sums[0]
