"""Networks with feedback, for dynamic systems."""

from typing import TYPE_CHECKING

from .elman import Elman
from .model import FeedbackModel
from .narx import NARX
from .stepper import Stepper
from .wiring import Tap

__all__ = ["NARX", "Elman", "FeedbackModel", "Stepper", "Tap", "identify"]

if TYPE_CHECKING:
    from .identification import identify
else:

    def __getattr__(name: str) -> object:
        """`identify` loads on first use, so running a model does not import the training."""
        if name != "identify":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .identification import identify

        return identify
