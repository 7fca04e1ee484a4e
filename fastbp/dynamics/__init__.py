"""Networks with feedback, for dynamic systems."""

from .elman import Elman
from .identification import identify
from .model import FeedbackModel
from .narx import NARX
from .stepper import Stepper
from .wiring import Tap

__all__ = ["NARX", "Elman", "FeedbackModel", "Stepper", "Tap", "identify"]
