"""`fastbp.fit`: it searches for a recipe on held-out rows, then trains an ensemble on all rows."""

from .fitting import fit
from .sizing import suggest_hidden

__all__ = ["fit", "suggest_hidden"]
