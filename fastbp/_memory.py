"""How much memory a job may take, so that one too large is refused before it allocates."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

#: Needs below this are granted without asking the system, which takes longer than they do.
SMALL = 32 * 2**20


def _fields(path: Path) -> dict[str, int]:
    rows = (row.split() for row in path.read_text().splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}


def _container_room(root: Path) -> Iterator[int]:
    """What each enclosing control group has left. Its file cache can be reclaimed."""
    for entry in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, group = entry.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit, usage, prefix = (
            ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
            if controllers
            else ("", "memory.max", "memory.current", "")
        )
        path = Path(group.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / mount / part for part in (path, *path.parents)):
            with suppress(OSError, ValueError, KeyError):  # no such group here, or no limit
                room = int((folder / limit).read_text()) - int((folder / usage).read_text())
                stat = _fields(folder / "memory.stat")
                yield room + stat[f"{prefix}inactive_file"] + stat[f"{prefix}active_file"]


def _linux_room(root: Path) -> Iterator[int]:
    import resource

    with suppress(OSError, KeyError):
        yield _fields(root / "proc/meminfo")["MemAvailable"] * 1024
        status = _fields(root / "proc/self/status")
        for kind, used in ((resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData")):
            limit = resource.getrlimit(kind)[0]
            if limit != resource.RLIM_INFINITY:
                yield limit - status[used] * 1024
    with suppress(OSError):
        yield from _container_room(root)


def available(root: Path = Path("/")) -> float:
    """Bytes that this process can still take, within its own and its container's limits."""
    if sys.platform == "linux":
        return max(0, min(_linux_room(root), default=math.inf))
    if sys.platform == "win32":
        return math.inf  # Windows does not overcommit: it refuses the allocation itself
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def in_words(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.0f} MB"


def fits(n_bytes: float) -> bool:
    return n_bytes <= SMALL or n_bytes <= available()


def require(n_bytes: float, what: str, way_out: str) -> None:
    """Raise MemoryError unless `n_bytes` are free."""
    if not fits(n_bytes):
        room = available()
        raise MemoryError(
            f"{what} needs {in_words(n_bytes)} of memory, but {in_words(room)} is free. {way_out}"
        )
