"""Where the chunks lie, and one round of work on them."""

import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from distributed import Client, Future, LocalCluster, get_client, get_worker

from .._types import Array
from ._total import add_up

#: The most sums that one machine receives in a round. More workers add theirs up in a tree.
FAN_IN = 8
#: Seconds between looks for workers that have come or gone. Each look is a call to the scheduler.
LOOK_INTERVAL = 1.0

#: What a worker does in a round, given its chunks and its threads.
Work = Callable[[list[Any], int], Array | None]
#: A sum, and whether every task behind it ran where it was sent.
Answer = tuple[Array | None, bool]


def loopback_cluster(**settings: Any) -> Any:
    """Even with no dashboard the scheduler serves HTTP, so that needs an address too."""
    return LocalCluster(
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        **settings,
    )


@contextmanager
def connected(client: Client | None) -> Iterator[Client]:
    if client is None:
        try:
            client = get_client()
        except ValueError:
            client = None
    elif not isinstance(client, Client):
        raise TypeError(f"client must be a distributed.Client, not {type(client).__name__}.")
    if client is not None:
        yield client
        return
    # The kernels need no GIL, so one worker in this process has every core, and copies no data.
    with (
        loopback_cluster(processes=False, n_workers=1) as cluster,
        Client(cluster, set_as_default=False) as own,
    ):
        yield own


def _run(chunks: list[Any], threads: int, address: str, work: bytes) -> Answer:
    return pickle.loads(work)(chunks, threads), get_worker().address == address


def _merge(answers: list[Answer]) -> Answer:
    with np.errstate(all="ignore"):  # a trial step may overflow, and is then rejected
        return add_up(total for total, _ in answers), all(in_place for _, in_place in answers)


def _arrive(chunk: Any) -> Any:
    return chunk


def balance(sizes: list[int], homes: list[str | None], threads: dict[str, int]) -> list[str]:
    """A worker for each chunk. A chunk stays at home unless moving it shortens a round."""
    load = dict.fromkeys(threads, 0.0)
    for size, home in zip(sizes, homes, strict=True):
        if home in threads:
            load[home] += size / threads[home]
    places = [home or "" for home in homes]
    for k in sorted(range(len(sizes)), key=lambda k: -sizes[k]):
        home, size = places[k], sizes[k]
        best = min(threads, key=lambda worker: load[worker] + size / threads[worker])
        if home not in threads or load[best] + size / threads[best] < load[home]:
            places[k] = best
            load[best] += size / threads[best]
            if home in threads:
                load[home] -= size / threads[home]
    return places


class Shards:
    """Chunks on the workers. Those of one worker are a shard, which gets one task in each round.

    Each chunk keeps its recipe on the scheduler, which computes it again if its worker dies.
    """

    def __init__(
        self, client: Client, chunks: list[Future], sizes: list[int], threads: int | None
    ) -> None:
        self.client, self.chunks, self.sizes, self.threads = client, chunks, sizes, threads
        self._workers: dict[str, int] = client.nthreads()
        self._place()

    def _homes(self) -> list[str | None]:
        self.each(id)  # distributed.wait would need this client to be the default one
        holders = self.client.who_has(self.chunks)
        return [min(holders.get(chunk.key) or [None]) for chunk in self.chunks]

    def _place(self) -> None:
        homes = self._homes()
        if not (workers := self.client.nthreads()):
            self.client.wait_for_workers(1)
            return self._place()
        self._workers, self._looked = workers, time.monotonic()
        shards: dict[str, list[Future]] = {}
        for k, place in enumerate(balance(self.sizes, homes, workers)):
            if place != homes[k]:
                # Under a new key, since Dask would soon drop a second copy of the old one.
                self.chunks[k] = self.client.submit(
                    _arrive, self.chunks[k], workers=[place], allow_other_workers=True, pure=False
                )
            shards.setdefault(place, []).append(self.chunks[k])
        self._shards = list(shards.items())
        return None

    def _map(self, function: Callable[..., Any], *lists: Any, **options: Any) -> list[Future]:
        """With no workers named, Dask may take the tasks for roots and ignore where data lies."""
        anywhere = {"workers": list(self._workers), "allow_other_workers": True}
        return self.client.map(function, *lists, pure=False, **anywhere, **options)

    def sum(self, work: Work) -> Array:
        """One round: the sum of what `work` gives on each shard."""
        if time.monotonic() > self._looked + LOOK_INTERVAL:
            self._looked = time.monotonic()
            if self.client.nthreads() != self._workers:
                self._place()
        # Dask sends a message at once only after 10 ms of silence. So all tasks go in one, each to
        # where its chunks are, and the last round's answers are released only after that.
        places, shards = zip(*self._shards, strict=True)
        threads = [self.threads or self._workers[place] for place in places]
        # As bytes, the scheduler passes the network on without building it.
        answers = self._map(_run, shards, threads, places, work=pickle.dumps(work))
        while len(answers) > FAN_IN:
            branches = [answers[first : first + FAN_IN] for first in range(0, len(answers), FAN_IN)]
            answers = self.client.map(_merge, branches, pure=False)
        self._last_answers = answers
        total, in_place = _merge(self.client.gather(answers))
        if not in_place:
            self._place()
        assert total is not None
        return total

    def each(self, function: Callable[[Any], Any]) -> list[Any]:
        """What `function` gives for each chunk, in their order."""
        return self.client.gather(self._map(function, self.chunks))
