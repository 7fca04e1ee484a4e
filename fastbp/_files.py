"""Atomic writing."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from ._types import PathLike


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` only once it is whole and on disk."""
    target, mode = os.path.realpath(path), None
    folder = os.path.dirname(target)
    try:
        mode = os.stat(target).st_mode
    except (FileNotFoundError, NotADirectoryError):
        if not os.path.isdir(folder):
            raise FileNotFoundError(f"The folder of {os.fspath(path)!r} does not exist.") from None
    if mode is not None and not stat.S_ISREG(mode):
        raise OSError(f"{os.fspath(path)!r} exists and is not a regular file.")
    draft = os.path.join(folder, f".fastbp-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if mode is not None:
                os.chmod(draft, stat.S_IMODE(mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException:
        with suppress(FileNotFoundError):
            os.unlink(draft)
        raise
