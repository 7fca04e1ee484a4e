"""Learning from one batch of rows after another, for the estimators' ``partial_fit``."""

import copy
from collections.abc import Sequence

import numpy as np

from ._core.runtime import count_threads
from ._dataset import Dataset
from ._losses import choose_loss
from ._network import Network
from .training.methods import Method
from .training.objective import Objective, Prior
from .training.row_job import adapt_scaling
from .training.rows import RowProblem

#: Rows after which the scaling is fixed. Fewer may be untypical; more keep the function moving.
SCALING_ROWS = 100


class OnlineLearner:
    """Networks whose method keeps its state, such as Adam's moments, from batch to batch."""

    def __init__(self, nets: Sequence[Network], method: Method, seed: int) -> None:
        self.nets = [net.copy() for net in nets]
        self.steppers = [method.stepper(seed + place) for place in range(len(nets))]
        self.weight_seen = 0.0
        #: The batches so far, while they are too few to settle the scaling of fresh networks.
        self.early: list[Dataset] | None = [] if nets[0]._is_fresh() else None

    def learn(self, data: Dataset, l2: float, threads: int | None) -> None:
        """One epoch for each network. The first rows set the scaling of fresh networks."""
        self._rescale(data)
        # A batch that is refused must leave no trace. `prepare` gives each copy its own moments.
        steppers = [copy.copy(stepper) for stepper in self.steppers]
        weight_seen = self.weight_seen + data.total_weight
        # The penalty belongs to all the rows so far, and this batch takes its share.
        prior = Prior(l2 * data.total_weight / weight_seen)
        results, team = [], count_threads(threads)
        with np.errstate(all="ignore"):
            for net, stepper in zip(self.nets, steppers, strict=True):
                adapt_scaling(net, lambda: data.moments(data.X), lambda: data.moments(data.y))
                net._adopt_names(data.input_names, None)
                loss = choose_loss(None, net.output)
                objective = Objective(RowProblem(net, data, loss, team), prior, None)
                stepper.prepare(objective)
                start = objective.at(net.weights.copy(), with_gradient=stepper.needs_gradient)
                results.append((stepper.step(objective, start) or start).weights)
        if not all(np.isfinite(weights).all() for weights in results):
            raise ValueError(
                "Training diverged on this batch, so the weights were left as they were. Lower "
                "the learning rate, and give a first batch that is typical of the rest."
            )
        self.steppers, self.weight_seen = steppers, weight_seen
        for net, weights in zip(self.nets, results, strict=True):
            net.weights = weights

    def _rescale(self, data: Dataset) -> None:
        if self.early is None:
            return
        rows = data.locate(np.arange(len(data)))
        weights = np.ones(len(rows)) if data.weights is None else data.weights[rows]
        self.early.append(Dataset(data.X[rows], data.y[rows], weights))
        parts = zip(*((batch.X, batch.y, batch.weights) for batch in self.early), strict=True)
        X, y, all_weights = map(np.concatenate, parts)
        seen = Dataset(X, y, all_weights)
        inputs, targets = seen.moments(X), seen.moments(y)
        for net in self.nets:
            net._standardise(inputs, targets)
        if len(seen) >= SCALING_ROWS:
            self.early = None
