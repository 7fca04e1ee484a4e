"""The ``compare`` fixture, the ``--peers`` option and the closing table."""

from collections.abc import Iterator
from typing import Any

import pytest

from bench.harness import Compare
from bench.machine import prepare_environment
from bench.table import markdown

prepare_environment()

COMPARISONS = pytest.StashKey[list[Compare]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add ``--peers`` ``--large`` and the sweep's options."""
    parser.addoption("--large", action="store_true", help="run the cases that take minutes")
    parser.addoption("--sweep", type=int, default=0, metavar="N", help="time N random cases")
    parser.addoption("--sweep-seed", type=int, default=0, help="the seed of those cases")
    parser.addoption(
        "--peers",
        default="",
        metavar="REGEX",
        help="time only the peers whose names match; --peers=none times fastbp alone",
    )


@pytest.fixture
def compare(benchmark: Any, pytestconfig: pytest.Config) -> Iterator[Compare]:
    """Time one case against its peers."""
    comparison = Compare(benchmark, pytestconfig)
    yield comparison
    pytestconfig.stash.setdefault(COMPARISONS, []).append(comparison)


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    """Print the table of ratios, and why any peer is absent from it."""
    comparisons = config.stash.get(COMPARISONS, [])
    rows = [row for comparison in comparisons for row in comparison.rows]
    if not rows:
        return
    terminalreporter.section("median times, and how many times as fast fastbp is")
    terminalreporter.line(markdown(rows))
    skipped = {item for comparison in comparisons for item in comparison.skipped.items()}
    for name, reason in sorted(skipped):
        terminalreporter.line(f"Skipped {name}: {reason}", yellow=True)
