"""Training on data that is spread over the workers of ``dask.distributed``."""

import time
from typing import Any

from .._extras import needing
from .._network import Network
from .._types import Table
from ..training import loop
from ..training.report import Report

__all__ = ["train"]


def train(
    net: Network,
    X: Table,
    y: Table,
    *,
    client: Any = None,
    resume: Report | None = None,
    **options: Any,
) -> Report:
    """Train a network in place, as :func:`fastbp.train` does, on rows that stay on the workers.

    Each pass sends the weights out and brings sums back. The result depends on the chunks, but not
    on how many workers there are, nor on one of them dying.

    Parameters
    ----------
    net : Network
    X : Dask array or frame of shape (n, n_inputs)
        Its chunks may be uneven, empty or of unknown size. They must fit in the workers' memory.
    y : Dask array, frame or series of shape (n, n_outputs), or (n,) for one output
        It may be chunked otherwise than X, and so may `sample_weight` and `groups`.
    client : distributed.Client, optional
        By default the current client or, if there is none, a ``LocalCluster`` on loopback that
        lasts for this call.
    resume, **options
        As for :func:`fastbp.train`. SGD and Adam need ``batch_size=None``. `threads` is for each
        worker, and by default is as many as Dask gave it.

    Returns
    -------
    Report
    """
    started = time.perf_counter()
    if not isinstance(net, Network):
        raise TypeError(f"fastbp.dask.train takes a Network, not {type(net).__name__}.")
    with needing("dask"):
        from ._cluster import connected
        from ._job import check_request, shard_job

    checked = loop.options_for(options, resume, net.weights)
    check_request(net, X, checked)
    with connected(client) as session:
        return loop.minimise(shard_job(session, net, X, y, checked), checked, resume, started)
