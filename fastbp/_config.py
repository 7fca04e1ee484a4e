"""The version, and what this build runs on."""

import os

from ._core import runtime

VERSION = "0.1.0"


def show_config() -> dict[str, object]:
    """Print the version, the kernels in use and the threads, and return them as a dict.

    The environment variable ``FASTBP_ISA`` (``avx512``, ``avx2`` or ``baseline``) forces an
    instruction set. It is read when fastbp is imported.
    """
    config = {
        "version": VERSION,
        "isa": runtime.current_isa(),
        "supported": runtime.supported_isas(),
        "openmp": runtime.has_openmp(),
        "threads": runtime.count_threads(None),
    }
    for name, value in config.items():
        print(f"{name:<10} {', '.join(value) if isinstance(value, list) else value}")
    return config


def get_include() -> str:
    """Return the folder of ``fastbp.h``, the header of the C interface."""
    return os.path.join(os.path.dirname(__file__), "include")
