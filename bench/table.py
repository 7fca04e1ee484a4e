"""The Markdown table of ratios."""

from collections.abc import Iterable
from dataclasses import dataclass, field

HEADER = ("case", "fastbp", "against", "ratio", "target", "result", "notes")


@dataclass
class Row:
    """fastbp's seconds against a group of peers' (None for a peer that was skipped).

    The goal is a ratio of at least `target`, or at most `limit` seconds. A case may add `notes`,
    and clear `accurate` if fastbp's answer was not good enough for its speed to count.
    """

    case: str
    seconds: float
    peers: dict[str, float | None] = field(default_factory=dict)
    target: float | None = None
    limit: float | None = None
    notes: str = ""
    accurate: bool = True

    @property
    def ratio(self) -> float | None:
        """How many times as fast as the fastest measured peer fastbp is."""
        times = [seconds for seconds in self.peers.values() if seconds is not None]
        return min(times) / self.seconds if times else None

    @property
    def verdict(self) -> str:
        """Say whether the goal was met. It never is while one of the peers is absent."""
        if self.limit is not None:
            return "met" if self.seconds <= self.limit else "missed"
        if self.target is None:
            return ""
        if not self.accurate or (self.ratio is not None and self.ratio < self.target):
            return "missed"
        return "skipped" if None in self.peers.values() else "met"

    def cells(self) -> tuple[str, ...]:
        """Format one cell for each column of the header."""
        peers = ", ".join(f"{name} {_duration(seconds)}" for name, seconds in self.peers.items())
        ratio = "" if self.ratio is None else f"{self.ratio:.2f}x"
        goal = "" if self.target is None else f"{self.target:.3g}x"
        if self.limit is not None:
            goal = f"≤ {_duration(self.limit)}"
        return self.case, _duration(self.seconds), peers, ratio, goal, self.verdict, self.notes


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "skipped"
    for unit, size in (("ns", 1e-9), ("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def markdown(rows: Iterable[Row]) -> str:
    """Lay the rows out in aligned columns."""
    lines = [HEADER, *(row.cells() for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, tuple("-" * width for width in widths))
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
