"""Holds NumPy's BLAS at one thread while fastbp works.

Idle BLAS threads spin and starve the core's own, and one thread keeps results the same for every
thread count. threadpoolctl limits MKL, and an OpenBLAS built on OpenMP, for the calling thread. Any
other limit is process-wide, so its concurrent users count references.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_holders: list[int] = []
_limit: Any = None


def _is_per_thread(library: dict[str, Any]) -> bool:
    kind = library["internal_api"]
    return kind == "mkl" or (kind == "openblas" and library["threading_layer"] == "openmp")


@cache
def _libraries(*, per_thread: bool) -> Any:
    blas = ThreadpoolController().select(user_api="blas")
    paths = [each["filepath"] for each in blas.info() if _is_per_thread(each) == per_thread]
    return blas.select(filepath=paths)


def _limit_to_one(*, per_thread: bool) -> Any:
    """None if they have one thread already, as in joblib's workers."""
    libraries = _libraries(per_thread=per_thread)
    needed = any(library.num_threads != 1 for library in libraries.lib_controllers)
    return libraries.limit(limits=1) if needed else None


def _hand_over() -> None:
    """Let any thread make the next change.

    threadpoolctl 3.8 ignores all threads but the one that last set OpenBLAS's limit, until that
    one leaves a `with` block. The last holder, who restores the limit, may be another thread.
    """
    with _libraries(per_thread=False).limit(limits=None):
        pass


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Count fastbp's own threads first: a BLAS on the same OpenMP lowers their default too."""
    global _limit
    # Not as a `with` block, inside which `_hand_over` would keep the other threads out.
    own = _limit_to_one(per_thread=True)
    with _lock:
        if not _holders and (_limit := _limit_to_one(per_thread=False)):
            _hand_over()
        _holders.append(threading.get_ident())
    try:
        yield
    finally:
        if own:
            own.restore_original_limits()
        with _lock:
            _holders.remove(threading.get_ident())
            if _limit and not _holders:
                _limit.restore_original_limits()
                _hand_over()


def _forget_other_threads() -> None:
    """Only the forking thread lives on in a child."""
    global _lock
    _lock = threading.Lock()
    if _holders:
        _holders[:] = [holder for holder in _holders if holder == threading.get_ident()]
        if _limit and not _holders:
            _limit.restore_original_limits()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
