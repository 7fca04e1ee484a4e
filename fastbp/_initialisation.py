"""Starting weights, for inputs and targets of zero mean and unit variance."""

import numpy as np

from ._layout import Layout
from ._types import Array

#: Uniform inputs of unit variance reach this far; Nguyen and Widrow assume a reach of 1.
INPUT_REACH = np.sqrt(3)
#: For each activation, how much wider than tanh its bend is.
WIDTH = {"logistic": 2.0, "softplus": 2.0, "silu": 2.0, "relu": 1.4}
#: Small output weights start the fit near the mean, but leave the hidden layers a gradient.
OUTPUT_LENGTH = 0.1
#: With few inputs, Nguyen and Widrow make every unit sharp. That suits a wiggly function, but
#: traps a smooth one, so the units' lengths range from theirs down to this.
GENTLE_LENGTH = 1.5
#: These never level off, so a sharp unit would only be a large one.
UNBOUNDED = ("linear", "relu", "softplus", "silu")


def initialise(layout: Layout, weights: Array, seed: int | None) -> None:
    """Nguyen-Widrow: each unit bends along a random direction, and the bends tile the inputs.

    Zeroed `weights` are filled in place; the bypass and the output biases stay zero.
    """
    random = np.random.default_rng(seed)
    below = None
    for (matrix, bias), activation in zip(
        layout.split(weights), [*layout.activations, None], strict=False
    ):
        assert bias is not None
        n_in, n_out = matrix.shape
        random.standard_normal(out=matrix, dtype=matrix.dtype)
        matrix /= np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
        if activation is None:
            matrix *= OUTPUT_LENGTH
        elif below is None:
            sharp = 0.7 * n_out ** (1 / n_in)
            if activation in UNBOUNDED:
                sharp = min(sharp, GENTLE_LENGTH)
            length = random.permutation(np.linspace(sharp, min(sharp, GENTLE_LENGTH), n_out))
            length *= WIDTH.get(activation, 1)
            matrix *= length / INPUT_REACH
            bias[:] = length * (2 * (np.arange(n_out) + random.random(n_out)) / n_out - 1)
        else:
            matrix *= 4 if activation == "logistic" else min(WIDTH.get(activation, 1), 1.4)
            bias[:] = random.uniform(-0.3, 0.3, n_out)
        if below == "logistic":
            bias -= matrix.sum(axis=0) / 2
        below = activation
