"""Models that between them use every feature that must survive leaving Python."""

import numpy as np
from helpers import random_problem

import fastbp

EVERY_ACTIVATION = ["tanh", "logistic", "relu", "softplus", "silu", "sin", "linear"]
NETWORKS = {
    "small": ([8, 16, 1], {}),
    "linear": ([3, 2], {}),
    "one input": ([1, 5, 1], {"bypass": True}),
    "deep": ([4, 9, 7, 17, 5, 6, 5, 4, 3], {"activation": EVERY_ACTIVATION, "bypass": True}),
    "logistic": ([5, 6, 2], {"output": "logistic", "activation": "silu"}),
    "softmax": ([5, 6, 4], {"output": "softmax", "bypass": True}),
}
MODELS = [*NETWORKS, "ensemble", "classifier"]
AWKWARD_NAMES = ['a */ "b" /*', "line\nbreak\\", "??/ $name %s µ°"]


def model_and_rows(name, dtype="float64", n_rows=9):
    if name in NETWORKS:
        sizes, options = NETWORKS[name]
        return random_problem(sizes, n_rows, dtype=dtype, **options)[:2]
    output = "softmax" if name == "classifier" else "linear"
    problems = [
        random_problem([3, *hidden, 2], n_rows, seed, dtype=dtype, output=output, bypass=seed == 1)
        for seed, hidden in enumerate([[4], [7, 3], []])
    ]
    classes = ["yes", "no"] if name == "classifier" else None
    return fastbp.Ensemble([net for net, _, _ in problems], classes=classes), problems[0][1]


def outputs(model, X):
    classifies = getattr(model, "classes", None) is not None
    return model.predict_proba(X) if classifies else model.predict(X)


def far_from_zero(dtype):
    """A network whose inputs lie a million deviations from zero, and float32 rows for it."""
    net, X, y = random_problem([3, 8, 2], 50, dtype=dtype, bypass=True)
    X = (X + 2e6).astype(np.float32)
    net.set_scaling(X, y)
    return net, X
