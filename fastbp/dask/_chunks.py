"""From Dask's collections to checked datasets on the workers, one for each chunk of X."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import dask
import numpy as np
from distributed import Client, Future

from .. import _frames
from .._dataset import NO_ROW_LEFT, Dataset
from .._inputs import as_codes, first_row
from .._losses import Loss
from .._network import Network
from .._types import Array, Table

TRAINING, VALIDATION = 0, 1
#: Blocks of a table, each with the first row and the end of the part that is wanted.
Pieces = list[tuple[Any, int, int]]


_ARRAYS = ("X", "y", "weights", "index")


def _arrays_of(datasets: Iterable[Dataset | None]) -> dict[int, Array]:
    """By identity, since the two sides of a split share theirs."""
    found = (getattr(data, name) for data in datasets if data is not None for name in _ARRAYS)
    return {id(values): values for values in found if values is not None}


def aligned(value: Any) -> Any:
    """An array from another process lies anywhere in its message; the kernels need alignment."""
    return np.require(value, requirements="A") if isinstance(value, np.ndarray) else value


def _aligned_sides(datasets: tuple[Dataset | None, ...]) -> tuple[Dataset | None, ...]:
    arrays = {key: aligned(values) for key, values in _arrays_of(datasets).items()}

    def rebuilt(data: Dataset) -> Dataset:
        changes: dict[str, Any] = {name: arrays.get(id(getattr(data, name))) for name in _ARRAYS}
        return replace(data, **changes)

    return tuple(None if data is None else rebuilt(data) for data in datasets)


@dataclass(frozen=True)
class Chunk:
    """The checked rows of one chunk of X, on a worker."""

    #: The training rows and the validation rows; None where there are none.
    sides: tuple[Dataset | None, ...]
    #: The position of each side's first row among all rows of that side.
    firsts: tuple[int, ...] = (0, 0)
    #: Until the split: the distinct groups, and each row's place among them.
    groups: tuple[Array, Array] | None = None

    @property
    def unsplit(self) -> Dataset:
        data = self.sides[TRAINING]
        assert data is not None
        return data

    def __sizeof__(self) -> int:
        """Dask reads this to decide what to move or spill."""
        return sum(values.nbytes for values in _arrays_of(self.sides).values())

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, sides=_aligned_sides(state["sides"]))


def _computed(client: Client, table: Table) -> list[Future]:
    """The table's blocks of whole rows. One that is held here becomes a single block."""
    if not dask.is_dask_collection(table):
        return [client.compute(dask.delayed(table, traverse=False))]
    if not hasattr(table, "ndim") or table.ndim == 0:
        raise TypeError(f"Expected a Dask array, frame or series, not {table!r}.")
    if hasattr(table, "rechunk") and table.numblocks[1:] != (1,) * (table.ndim - 1):
        table = table.rechunk(dict.fromkeys(range(1, table.ndim), -1))
    blocks = table.to_delayed()
    return client.compute(blocks if isinstance(blocks, list) else blocks.ravel().tolist())


def _length(block: Table) -> int:
    return block.shape[0] if hasattr(block, "shape") else len(block)


def _joined(pieces: Pieces) -> Table:
    parts = [
        (block.iloc if hasattr(block, "iloc") else block)[start:stop]
        for block, start, stop in pieces
    ]
    if len(parts) == 1:
        return parts[0]
    if _frames.row_labels(parts[0]) is not None:
        return sys.modules["pandas"].concat(parts)
    parts = [part.toarray() if hasattr(part, "toarray") else part for part in parts]
    return (np.ma if any(map(np.ma.is_masked, parts)) else np).concatenate(parts)


def _read(net: Network, loss: Loss, first: int, pieces: dict[str, Pieces]) -> Chunk:
    tables = {name: _joined(parts) for name, parts in pieces.items()}
    index = _frames.row_labels(tables["X"])
    for name, table in tables.items():
        # One chunk cannot tell other labels from the same labels in another order.
        labels = _frames.row_labels(table)
        if index is not None and labels is not None and not labels.equals(index):
            raise ValueError(
                f"X and {name} have different indexes, so the pairing of rows is ambiguous. Take "
                f"both from one frame, or use {name}.to_dask_array() to pair by position."
            )
    before = first_row.set(first)
    try:
        data = net._read(tables["X"], tables["y"], tables.get("sample_weight"), loss)
        if "groups" not in tables:
            return Chunk((data, None))
        return Chunk((data, None), groups=as_codes(tables["groups"], "groups", len(data.X)))
    except ValueError as error:
        if error.args == (NO_ROW_LEFT,):
            return Chunk((None, None))
        raise
    finally:
        first_row.reset(before)


def _pieces(blocks: list[Future], edges: Array, first: int, stop: int) -> Pieces:
    overlapping = range(np.searchsorted(edges, first, "right") - 1, np.searchsorted(edges, stop))
    return [
        (blocks[k], max(0, first - int(edges[k])), stop - int(edges[k]))
        for k in overlapping
        if edges[k + 1] > edges[k]
    ]


def read_chunks(
    client: Client, net: Network, loss: Loss, **tables: Table
) -> tuple[list[Future], int]:
    """A Chunk for each chunk of X that has rows, and the number of rows.

    The other tables are cut where X is.
    """
    if tables["y"] is None:
        raise TypeError("y is None. Give a Dask array, frame or series of numbers.")
    blocks = {name: _computed(client, table) for name, table in tables.items() if table is not None}
    lengths = {name: client.map(_length, found, pure=False) for name, found in blocks.items()}
    edges = {name: np.cumsum([0, *found]) for name, found in client.gather(lengths).items()}
    n_rows = int(edges["X"][-1])
    for name, found in edges.items():
        if found[-1] != n_rows:
            raise ValueError(f"X has {n_rows} rows, but {name} has {found[-1]}. Rows are samples.")
    if n_rows == 0:
        raise ValueError("X has no rows.")
    cuts = np.unique(edges["X"]).tolist()
    pieces = [
        {name: _pieces(blocks[name], edges[name], first, stop) for name in blocks}
        for first, stop in pairwise(cuts)
    ]
    net = net.copy()
    return [
        client.submit(_read, net, loss, first, parts, pure=False)
        for first, parts in zip(cuts, pieces, strict=False)
    ], n_rows
