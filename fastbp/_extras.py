"""Optional libraries, and how to get one that is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Around the imports of what `pip install "fastbp[extra]"` brings."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f'{error}. This part of fastbp needs it: pip install "fastbp[{extra}]"'
        raise ModuleNotFoundError(advice, name=error.name) from error
