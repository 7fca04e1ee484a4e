"""How one network is made: its shape, its method and its penalty."""

import math
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._dataset import Dataset
from .._losses import Huber, choose_loss
from .._network import Network
from .._types import Array
from ..training import loop
from ..training.evidence import FIRST_L2
from ..training.methods import LM, Adam, Method, read_method
from ..training.objective import Prior
from ..training.options import read_options
from ..training.report import Report
from ..training.rows import RowProblem
from ..training.solvers.choice import SOLVERS
from .jitter import JitteredRows
from .sample import Sample
from .sizing import allowance

#: LM is chosen where the allowance buys this many iterations, and stops after the second number.
LM_ITERATIONS = 50, 400
#: It stops sooner once the loss falls by less than this share in this many iterations.
PLATEAU, PLATEAU_ITERATIONS = 0.02, 12
#: Adam's rate in each stage, and the share of the epochs that the stage takes.
ADAM_STAGES = (0.01, 0.5), (0.004, 0.25), (0.0012, 0.15), (0.0003, 0.1)
#: Above this width Adam's rate falls, since every input of a unit moves by about the rate.
ADAM_WIDTH = 64
#: The fewest and most epochs or iterations of the other methods, and the most updates.
PASSES = 8, 500
MOST_UPDATES = 100_000
#: Going on with all rows takes this share of the iterations of a start from nothing.
CONTINUATION = 0.4
#: An input that seems irrelevant keeps this share of its gain, so that it can come back.
LEAST_RELEVANCE = 0.02


@dataclass(frozen=True)
class Recipe:
    #: None for a constant: the mean, or the classes' frequencies.
    hidden: tuple[int, ...] | None
    activation: str | tuple[str, ...] = "tanh"
    #: A name leaves the settings to `train_network`.
    method: str | Method = "lm"
    l2: float | str = "evidence"
    #: Whether inputs are rescaled by how much the network uses them, which penalises the others.
    relevance: bool = False
    #: Huber's threshold; None for the output's usual loss.
    huber: float | None = None
    #: The noise on the inputs of mini-batches, as a share of each input's deviation.
    jitter: float = 0.0

    @property
    def is_convex(self) -> bool:
        """Whether every start leads to the same network."""
        return not self.hidden

    @property
    def loss(self) -> Huber | None:
        return None if self.huber is None else Huber(self.huber)


@dataclass(frozen=True)
class Trained:
    """A float64 network, the prior that it ended with, and its training loss."""

    net: Network
    prior: Prior
    loss: float
    iterations: int = 0


def new_network(recipe: Recipe, sample: Sample, seed: int) -> Network:
    sizes = [sample.n_inputs, *(recipe.hidden or ()), sample.n_outputs]
    activation = recipe.activation if recipe.hidden else "tanh"
    net = Network(sizes, activation=activation, output=sample.output, seed=seed)
    net.scaling = sample.scaling
    net._adopt_names(sample.data.input_names, sample.data.output_names)
    if recipe.is_convex:
        net.weights[:] = 0
    return net


def rows_of(net: Network, data: Dataset, recipe: Recipe, threads: int) -> RowProblem:
    return RowProblem(net, data, choose_loss(recipe.loss, net.output), threads)


def affordable_iterations(net: Network, sample: Sample) -> float:
    """How many iterations of LM, with an exact solver, the allowance buys."""
    problem = rows_of(net, sample.data, Recipe(()), 1)
    prices = [SOLVERS[name].price(problem, problem.n_rows) for name in ("dense", "dual")]
    return allowance(problem.n_rows) / min(price.work for price in prices if price)


def _stages(recipe: Recipe, net: Network, sample: Sample) -> list[tuple[Method, float]]:
    """The methods to run in turn, each with its iterations."""
    method, n_rows = read_method(recipe.method), len(sample.data)
    if isinstance(method, LM):
        count = float(np.clip(affordable_iterations(net, sample), *LM_ITERATIONS))
    else:
        pass_work = n_rows * (2 * len(net.weights) + 20 * sum(net.sizes))
        count = float(np.clip(allowance(n_rows) / pass_work, *PASSES))
    if recipe.method == "adam":
        batch = 32 * 2 ** int(np.clip(math.log(n_rows / 1000, 5), 0, 3))
        count = max(min(count, MOST_UPDATES * batch / n_rows), PASSES[0])
        slower = min(1, ADAM_WIDTH / max(net.sizes[:-1])) ** 0.5
        return [(Adam(rate * slower, batch), share * count) for rate, share in ADAM_STAGES]
    shares = (0.25, 0.25, 0.5) if recipe.relevance else (1,)
    return [(method, share * count) for share in shares]


def train_network(
    recipe: Recipe,
    sample: Sample,
    data: Dataset,
    start: Trained | int,
    *,
    max_iter: int | None,
    out_of_time: Callable[[], bool],
    threads: int,
) -> Trained:
    """Train on `data`, from a seed or onward from a network that was trained on fewer rows."""
    fresh = not isinstance(start, Trained)
    if isinstance(start, Trained):
        net, prior = start.net.copy(), start.prior
    else:
        net = new_network(recipe, sample, start)
        prior = Prior(FIRST_L2 if isinstance(recipe.l2, str) else recipe.l2)
    if recipe.hidden is None:
        return _constant(net, sample, data)
    stages = _stages(recipe, net, sample)
    total = sum(count for _, count in stages)
    if not fresh:
        stages = stages[1:] if recipe.method == "adam" else [(stages[0][0], CONTINUATION * total)]
    if max_iter is not None:
        total = sum(count for _, count in stages)
        stages = [(method, count * max_iter / total) for method, count in stages]
    weights = net.weights if isinstance(stages[0][0], LM) else net.weights.astype(np.float32)

    def should_stop(report: Report) -> bool:
        return out_of_time() or _has_settled(report) or (max_iter is None and _has_levelled(report))

    problem, iterations, loss = rows_of(net, data, recipe, threads), 0, None
    if recipe.jitter:
        gain = sample.scaling.x_gain
        deviations = np.divide(recipe.jitter, gain, out=np.zeros(len(gain)), where=gain > 0)
        problem = JitteredRows(problem, deviations, zlib.crc32(weights.data))
    ends = np.cumsum([0] + [count for _, count in stages]).round()
    for stage, ((method, _), count) in enumerate(zip(stages, np.diff(ends), strict=True)):
        if count == 0 or out_of_time():
            continue
        if recipe.relevance and fresh and stage in (1, 2):
            _weigh_inputs(net, weights, sample)
        arguments = {"method": method, "l2": recipe.l2, "max_iter": int(count), "progress": False}
        if not method.descends and (recipe.method == "adam" or stage > 0 or not fresh):
            # From good weights, or with jitter, the loss may never fall below its start. The
            # loop's own test would call that divergence, so `_has_settled` stands in for it.
            arguments["tol"] = 0
        options = read_options(arguments | {"callback": should_stop}, None)
        job = loop.Job(weights, problem, None, None, prior)
        report = loop.minimise(job, options, None, time.perf_counter())
        prior, loss = report._run.point.prior, report.loss
        iterations += report.iterations
    net.weights = weights
    if loss is None:
        loss = float(problem.evaluate(net.weights, None, False)[0].sum())
    return Trained(net, prior, loss, iterations)


def _has_settled(report: Report) -> bool:
    method = report.method
    if report._run.options.tol > 0 or report.iterations < method.window:
        return False
    lowest = report._run.progress
    return lowest[-method.window - 1] - lowest[-1] <= method.tol * abs(lowest[-1])


def _has_levelled(report: Report) -> bool:
    if not isinstance(report.method, LM) or report.iterations < 2 * PLATEAU_ITERATIONS:
        return False
    recent = [record["loss"] for record in report._run.records[-PLATEAU_ITERATIONS - 1 :]]
    return max(recent) - min(recent) < PLATEAU * recent[-1]


def _constant(net: Network, sample: Sample, data: Dataset) -> Trained:
    moments = data.moments(data.y)
    if net.output == "linear":
        bias = np.where(moments.weight > 0, sample.scaled(moments.mean), 0)
    else:
        share = (moments.mean * moments.weight + 0.5) / (moments.weight + 1)
        bias = np.log(share if net.output == "softmax" else share / (1 - share))
    net.weights[-net.n_outputs :] = bias
    return Trained(net, Prior(math.inf), 0.0, 1)


def _weigh_inputs(net: Network, weights: Array, sample: Sample) -> None:
    """Make each input's gain follow the size of its weights, keeping the function.

    The shared penalty then acts as one for each input: automatic relevance determination.
    """
    assert net.scaling is not None
    plain, live = sample.scaling.x_gain, sample.scaling.x_gain > 0
    matrix = net._layout.input_matrices(weights)[0]
    old = np.divide(net.scaling.x_gain, plain, out=np.ones(len(plain)), where=live)
    used = np.linalg.norm(matrix, axis=1) * old * live
    if used.max() > 1e-12:
        new = np.maximum(used / np.sqrt(np.mean(used[live] ** 2)), LEAST_RELEVANCE)
        matrix *= (old / new)[:, None]
        net.scaling = replace(net.scaling, x_gain=plain * new)
