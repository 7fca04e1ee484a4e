"""Networks with feedback, for dynamic systems."""

from .elman import Elman
from .model import FeedbackModel
from .narx import NARX
from .stepper import Stepper
from .wiring import Tap

__all__ = ["NARX", "Elman", "FeedbackModel", "Stepper", "Tap"]
