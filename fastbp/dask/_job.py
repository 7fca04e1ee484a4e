"""Makes a network and Dask's collections ready for the loop."""

from dataclasses import dataclass

import dask
import numpy as np
from distributed import Client, Future

from .._dataset import NO_ROW_LEFT, Dataset, Moments, pool
from .._losses import Loss, choose_loss
from .._network import Network
from .._types import Array, Names, Table
from ..training.loop import Job
from ..training.options import Options
from ..training.row_job import adapt_scaling, undo_for
from ._chunks import TRAINING, VALIDATION, Chunk, read_chunks
from ._cluster import Shards
from ._problem import Selection, ShardProblem
from ._split import split_chunks


@dataclass(frozen=True)
class _Summary:
    """What the client knows of one side of one chunk."""

    n_rows: int
    total_weight: float
    inputs: Moments
    targets: Moments


def check_request(net: Network, X: Table, options: Options) -> None:
    """What can be refused before any cluster starts."""
    if not dask.is_dask_collection(X):
        raise TypeError(
            f"X must be a Dask array or frame, not {type(X).__name__}. For data that fits on one "
            "machine, use fastbp.train."
        )
    if options.horizon is not None:
        raise ValueError("horizon is for networks with feedback, and this Network has none.")
    if getattr(options.method, "batch_size", None) is not None:
        raise ValueError(
            "Every mini-batch would be a round trip to the workers, so training on Dask has none. "
            f"Use method='lm' or 'lbfgs', or {type(options.method).__name__}(batch_size=None)."
        )
    choose_loss(options.loss, net.output)


def _outline(chunk: Chunk) -> tuple[int, Names, Names]:
    data = chunk.sides[TRAINING]
    return (0, None, None) if data is None else (len(data), data.input_names, data.output_names)


def _load(
    client: Client, net: Network, loss: Loss, **tables: Table
) -> tuple[list[Future], int, int]:
    """The chunks with rows to learn from, the number of those rows, and of all rows.

    The network takes the names of the columns.
    """
    chunks, n_rows = read_chunks(client, net, loss, **tables)
    outlines = client.gather(client.map(_outline, chunks, pure=False))
    names = {(inputs, outputs) for size, inputs, outputs in outlines if size}
    if not names:
        raise ValueError(NO_ROW_LEFT)
    if len(names) > 1:
        raise ValueError("The partitions differ in their columns. Select the same from each.")
    net._adopt_names(*names.pop())
    sizes = [size for size, _, _ in outlines]
    return [chunk for chunk, size in zip(chunks, sizes, strict=True) if size], sum(sizes), n_rows


def _held_out(chunk: Chunk) -> Chunk:
    return Chunk((None, chunk.unsplit))


def _summaries(chunk: Chunk) -> list[_Summary | None]:
    def summary(data: Dataset) -> _Summary:
        return _Summary(len(data), data.total_weight, data.moments(data.X), data.moments(data.y))

    return [None if data is None else summary(data) for data in chunk.sides]


def _numbered(chunk: Chunk, firsts: list[int]) -> Chunk:
    return Chunk(chunk.sides, tuple(firsts))


def _divide(
    client: Client, reader: Network, X: Table, y: Table, loss: Loss, options: Options
) -> tuple[list[Future], int]:
    """The chunks, with their rows on two sides, and the number of rows in X."""
    extra = {"sample_weight": options.sample_weight, "groups": options.groups}
    chunks, n_used, n_rows = _load(client, reader, loss, X=X, y=y, **extra)
    if options.fraction:
        seed, grouped = options.seed or 0, options.groups is not None
        chunks = split_chunks(
            client, chunks, n_used, options.fraction, seed, reader.output, grouped
        )
    elif pair := options.validation_pair:
        try:
            held = _load(client, reader, loss, X=pair[0], y=pair[1])[0]
        except (TypeError, ValueError) as error:
            raise type(error)(f"In validation: {error}") from None
        chunks += client.map(_held_out, held, pure=False)
    return chunks, n_rows


def shard_job(client: Client, net: Network, X: Table, y: Table, options: Options) -> Job:
    loss, reader = choose_loss(options.loss, net.output), net.copy()
    chunks, n_rows = _divide(client, reader, X, y, loss, options)
    found = client.gather(client.map(_summaries, chunks, pure=False))
    training, held = ([part for part in side if part] for side in zip(*found, strict=True))
    if options.fraction and not held:
        unit = "row" if options.groups is None else "group"
        raise ValueError(f"There is only one {unit}, so none can be held out for validation.")
    targets = pool([part.targets for part in training])
    one_class = (targets.low == targets.high).all() and np.isin(targets.low, (0, 1)).all()
    if net._is_fresh() and net.output != "linear" and one_class and n_rows > 1:
        raise ValueError("y holds only one class, so there is nothing to tell apart.")
    undo = undo_for(net)
    adapt_scaling(
        net, lambda: pool([part.inputs for part in training]), lambda: targets, options.frozen
    )
    net._adopt_names(reader.input_names, reader.output_names)

    sizes = np.array([[part.n_rows if part else 0 for part in sides] for sides in found])
    firsts = (np.cumsum(sizes, axis=0) - sizes).tolist()
    chunks = client.map(_numbered, chunks, firsts, pure=False)

    def shards_of(wanted: Array) -> Shards:
        chosen = [chunks[k] for k in np.flatnonzero(wanted)]
        return Shards(client, chosen, sizes.sum(axis=1)[wanted].tolist(), options.threads)

    # Rows given for validation have rounds of their own, so they are balanced on their own.
    shared = shards_of(np.asarray(sizes.sum(axis=1) > 0)) if options.fraction else None

    def problem(side: int, parts: list[_Summary]) -> ShardProblem:
        count = sum(part.n_rows for part in parts)
        mean_weight = sum(part.total_weight for part in parts) / count
        observed = np.sum([part.targets.weight for part in parts], axis=0)
        shards = shared or shards_of(sizes[:, side] > 0)
        return ShardProblem(shards, Selection(net.copy(), loss, side, count, mean_weight), observed)

    main = problem(TRAINING, training)
    shapes = (n_rows, net.n_inputs), (n_rows, net.n_outputs)
    return Job(
        net.weights,
        main,
        problem(VALIDATION, held) if held else None,
        (*shapes, main.n_rows, net._layout, net.scaling),
        undo=undo,
    )
