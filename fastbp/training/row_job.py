"""Makes a network and the user's rows ready for the loop."""

from collections.abc import Callable

import numpy as np

from .. import _frames
from .._core.runtime import count_threads
from .._core.vectors import aligned_copy
from .._dataset import Dataset, Moments
from .._inputs import as_codes
from .._losses import choose_loss
from .._network import Network
from .._scaling import wake_inputs
from .._types import Array, Table
from .loop import Job
from .options import Options
from .rows import RowProblem
from .split import split_rows


def adapt_scaling(
    net: Network,
    inputs: Callable[[], Moments],
    targets: Callable[[], Moments],
    frozen: Array | None = None,
) -> None:
    """Scale what has no scale yet, without changing a function that the user chose."""
    if net._is_fresh():
        net._standardise(inputs(), targets())
    elif net.scaling is not None and not net.scaling.x_gain.all():
        pinned = np.zeros(net.n_inputs, bool)
        if frozen is not None:
            for matrix in net._layout.input_matrices(frozen & (net.weights != 0)):
                pinned |= matrix.any(axis=1)
        net.scaling, woken = wake_inputs(net.scaling, inputs(), ~pinned)
        for matrix in net._layout.input_matrices(net.weights):
            matrix[woken] = 0


def undo_for(net: Network) -> Callable[[], None]:
    """A function that gives the network back its present weights, scaling and names."""
    before = aligned_copy(net.weights), net.scaling, net.input_names, net.output_names

    def undo() -> None:
        net.weights, net.scaling, net._input_names, net._output_names = before

    return undo


def _check_classes(data: Dataset) -> None:
    first = data.y[data.locate(np.arange(min(len(data), 64)))]
    alike = len(data) > 1 and (first == first[0]).all() and np.isin(first[0], (0, 1)).all()
    if alike:
        targets = data.moments(data.y)
        if (targets.low == targets.high).all():
            raise ValueError("y holds only one class, so there is nothing to tell apart.")


def row_job(net: Network, X: Table, y: Table, options: Options) -> Job:
    if options.horizon is not None:
        raise ValueError("horizon is for networks with feedback, and this Network has none.")
    loss = choose_loss(options.loss, net.output)
    data = net._read(X, y, options.sample_weight, loss)
    if net.output != "linear" and net._is_fresh():
        _check_classes(data)
    held, groups = None, None
    if options.groups is not None:
        _frames.check_row_order(X=X, y=y, groups=options.groups)
        groups = as_codes(options.groups, "groups", len(data.X))[1]
    if options.fraction:
        data, held = split_rows(data, options.fraction, options.seed or 0, groups, net.output)
    elif options.validation_pair:
        try:
            held = net._read(*options.validation_pair, None, loss, like=data)
        except (TypeError, ValueError) as error:
            raise type(error)(f"In validation: {error}") from None
    return dataset_job(net, data, held, options)


def dataset_job(net: Network, data: Dataset, held: Dataset | None, options: Options) -> Job:
    """The job for rows that are checked and split already."""
    undo = undo_for(net)
    adapt_scaling(net, lambda: data.moments(data.X), lambda: data.moments(data.y), options.frozen)
    net._adopt_names(data.input_names, data.output_names)
    loss, threads = choose_loss(options.loss, net.output), count_threads(options.threads)
    return Job(
        net.weights,
        RowProblem(net, data, loss, threads),
        None if held is None else RowProblem(net, held, loss, threads),
        (data.X.shape, data.y.shape, len(data), net._layout, net.scaling),
        undo=undo,
    )
