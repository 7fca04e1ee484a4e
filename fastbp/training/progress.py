"""The progress bar."""

import sys
import time
from typing import Any

#: Seconds before an automatic bar appears.
DELAY = 1.0


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class Progress:
    """A bar that costs nothing until it shows. `mode` is "auto", True or False."""

    def __init__(self, mode: bool | str, total: int | None, label: str) -> None:
        self.total, self.label = total, label
        self.bar: Any = None
        self.due = time.perf_counter() + (DELAY if mode == "auto" else 0)
        self.wanted = _is_watched() if mode == "auto" else bool(mode)

    def update(self, done: int, **figures: float | None) -> None:
        if not self.wanted or time.perf_counter() < self.due:
            return
        if self.bar is None:
            from tqdm import tqdm

            self.bar = tqdm(total=self.total, initial=done, desc=self.label, leave=False)
        known = {name: value for name, value in figures.items() if value is not None}
        self.bar.set_postfix(known, refresh=False)
        self.bar.update(done - self.bar.n)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *error: object) -> None:
        if self.bar is not None:
            self.bar.close()
