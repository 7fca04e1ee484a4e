"""The training methods. Each is a frozen dataclass of settings, with a stepper."""

from ..._arguments import choice
from .base import Method
from .cg import CG
from .lbfgs import LBFGS
from .lm import LM
from .minibatch import SGD, Adam
from .rprop import Rprop
from .scg import SCG

__all__ = ["CG", "LBFGS", "LM", "METHODS", "SCG", "SGD", "Adam", "Method", "Rprop", "read_method"]

METHODS: dict[str, type[Method]] = {
    method.name: method for method in (LM, SGD, Adam, Rprop, CG, SCG, LBFGS)
}


def read_method(method: str | Method) -> Method:
    return method if isinstance(method, Method) else METHODS[choice("method", method, METHODS)]()
