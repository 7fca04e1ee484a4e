"""Runs trainings side by side, and tells them when time is up."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from ..training.progress import Progress

_Item = TypeVar("_Item")

#: Seconds between looks at the progress bar and at Ctrl-C.
POLL = 0.1


class Workers:
    """The core releases the GIL, so threads are enough."""

    def __init__(self, threads: int, started: float, max_time: float | None, bar: Progress) -> None:
        self.threads, self.started, self.bar = threads, started, bar
        self.max_time = math.inf if max_time is None else max_time
        self.deadline = math.inf
        self.stopped = False
        #: Whether the jobs are so short that starting a thread only to watch them would show.
        self.brief = False
        #: Whether the clock or Ctrl-C has cut any work short.
        self.cut_short = False
        #: For the bar: the share of the whole fit that is done, and the best error so far.
        self.done = 0.0
        self.error: float | None = None

    def allow(self, share: float) -> None:
        """Let work go on until this share of `max_time` has passed."""
        self.deadline = self.started + share * self.max_time

    def out_of_time(self, *_: object) -> bool:
        late = self.stopped or time.perf_counter() >= self.deadline
        self.cut_short |= late
        return late

    def run(self, job: Callable[[_Item, int], None], items: Sequence[_Item]) -> None:
        """Call ``job(item, threads)`` for each item. No job outlives this call."""
        if not items:
            return
        each = max(1, self.threads // len(items))
        team = min(self.threads, len(items))
        # Once the interpreter is exiting, as for a model saved by `atexit`, no pool can start.
        if (team == 1 and self.brief) or not threading.main_thread().is_alive():
            for item in items:
                job(item, each)
                self.show()
            return
        # Ctrl-C inside `submit` can leave a thread that the pool never joins, so no job starts
        # until all are submitted.
        futures: list[Future[None]] = []
        decided = threading.Event()

        def gated(item: _Item) -> None:
            decided.wait()
            if futures:
                job(item, each)

        with ThreadPoolExecutor(team, "fastbp") as pool:
            try:
                futures += [pool.submit(gated, item) for item in items]
                decided.set()
                for future in futures:
                    while wait([future], POLL).not_done:
                        self.show()
                    future.result()
                    self.show()
            except BaseException:
                self.stopped = True
                decided.set()
                pool.shutdown(cancel_futures=True)
                raise

    def show(self) -> None:
        self.bar.update(int(100 * self.done), error=self.error)
