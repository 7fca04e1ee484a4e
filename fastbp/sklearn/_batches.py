"""The estimators' ``partial_fit``: their parameters as the settings of an online learner."""

from dataclasses import replace

import numpy as np

from .._arguments import number, whole_number
from .._dataset import Dataset, read_dataset
from .._ensemble import Ensemble
from .._network import Network
from .._online import OnlineLearner
from .._types import Table
from ..auto.fitting import is_auto, read_given
from ..auto.search import Given
from ..training.methods import SGD, Adam, read_method
from ._base import Estimator

#: What "auto" means in `partial_fit`, which cannot search: units, members and penalty.
ONLINE_UNITS, ONLINE_MEMBERS, ONLINE_L2 = 64, 1, 0.01
#: The method after `fit`: a full step from weights that have converged would undo them.
GENTLE_ADAM = Adam(3e-4)


def takes_batches(estimator: Estimator) -> bool:
    solver = estimator.solver
    if not isinstance(solver, Adam | SGD) and solver not in ("auto", "adam", "sgd"):
        raise AttributeError(f"partial_fit needs solver='adam', 'sgd' or 'auto', not {solver!r}.")
    return True


def learn_batch(
    estimator: Estimator, X: Table, y: Table, output: str, weights: Table, classes: Table
) -> None:
    """One epoch on these rows, from the fitted members if there are any."""
    given = read_given(**estimator._choices())
    fitted = estimator.model_ if hasattr(estimator, "model_") else None
    data = read_dataset(X, y, weights, n_outputs=fitted.n_outputs if fitted else None)
    if fitted is None or estimator._learner is None or estimator._learner_solver != given.method:
        estimator._learner_solver = given.method
        estimator._learner = _new_learner(estimator, fitted, given, data, output)
    if hasattr(estimator, "feature_names_in_"):
        data = replace(data, input_names=tuple(estimator.feature_names_in_))
    l2 = ONLINE_L2 if given.l2 in (None, "evidence") else number("alpha", given.l2)
    estimator._learner.learn(data, l2, estimator.threads)
    estimator._weight_seen = estimator._learner.weight_seen
    model = Ensemble(estimator._learner.nets, classes=classes)
    model._flat = fitted._flat if fitted else output == "linear" and np.ndim(y) == 1
    model._iterations = 1 + (fitted._iterations if fitted else 0)
    estimator._adopt(model)


def _new_learner(
    estimator: Estimator, fitted: Ensemble | None, given: Given, data: Dataset, output: str
) -> OnlineLearner:
    seed = estimator._seed()
    if fitted:
        learner = OnlineLearner(fitted.members, read_method(given.method or GENTLE_ADAM), seed)
        learner.weight_seen = estimator._weight_seen
        return learner
    count = ONLINE_MEMBERS if is_auto(estimator.n_members) else estimator.n_members
    hidden = (ONLINE_UNITS,) if given.hidden is None else given.hidden
    sizes = [data.X.shape[1], *hidden, data.y.shape[1]]
    kind = {"activation": given.activation or "tanh", "output": output, "dtype": estimator.dtype}
    nets = [
        Network(sizes, **kind, seed=seed + place)
        for place in range(whole_number("n_members", count, 1))
    ]
    return OnlineLearner(nets, read_method(given.method or Adam()), seed)
