"""What held-out rows say of an ensemble, which may be left until somebody asks."""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass

from .coverage import Coverage
from .spread import Spread


@dataclass(frozen=True)
class Assessment:
    spread: Spread | None = None
    coverage: Coverage | None = None
    #: What `fit` tried, as text.
    account: str = ""


class Deferred:
    """Assesses once, on the first call, and then lets go of the function and its data.

    The function changes nothing outside itself, so a call that was interrupted can be repeated.
    """

    def __init__(self, assess: Callable[[], Assessment]) -> None:
        self._held: Callable[[], Assessment] | Assessment = assess
        #: One for each process, since a fork may copy a lock without the thread that holds it.
        self._locks: dict[int, threading.Lock] = {}

    def __call__(self) -> Assessment:
        if isinstance(self._held, Assessment):
            return self._held
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if not isinstance(self._held, Assessment):
                self._held = self._held()
            return self._held
