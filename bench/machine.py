"""Equal conditions for every contender: the same threads, on the same cores."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

#: Libraries size their pools once, so the sweep takes its thread count from the environment.
THREADS = int(os.environ.get("FASTBP_BENCH_THREADS", "1"))
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# These override OpenBLAS's own choice of kernel and blocking, which slows the peers.
OPENBLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def prepare_environment() -> None:
    """Set the variables that the libraries read once, when they load."""
    if "numpy" in sys.modules:
        raise RuntimeError(
            "NumPy was imported before the benchmarks could configure its BLAS. "
            "Run `pytest bench` alone, and disable any plugin that imports NumPy."
        )
    for name in OPENBLAS_OVERRIDES:
        os.environ.pop(name, None)
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(THREADS)))
    # ONNX Runtime would otherwise start a thread that uploads usage data.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def available_cores() -> int:
    """Count the cores that this thread may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def pinned(cores: int) -> Iterator[None]:
    """Hold this thread to `cores` cores, where the system can. Threads it starts stay there."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-cores:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
