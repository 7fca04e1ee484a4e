"""Draws the first table of docs/benchmarks.md: ``python -m bench.chart``."""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).resolve().parents[1] / "docs"


def main() -> None:
    """One bar for each case, against its fastest peer."""
    section = (DOCS / "benchmarks.md").read_text("utf-8").split("## Against the peers")[1]
    lines = [line for line in section.split("\n## ")[0].splitlines() if line.startswith("|")]
    ratios: dict[str, float] = {}
    for line in lines[2:]:
        case, _, _, ratio, *_ = (cell.strip() for cell in line.strip("|").split("|"))
        ratios[case] = min(float(ratio.rstrip("x")), ratios.get(case, float("inf")))
    figure, axes = plt.subplots(figsize=(8, 0.23 * len(ratios) + 1), layout="constrained")
    axes.bar_label(axes.barh(list(ratios), list(ratios.values())), fmt="%.1f", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="times as fast as the fastest peer", xlim=(0.5, 400))
    axes.margins(y=0.01)
    axes.invert_yaxis()
    figure.savefig(DOCS / "images" / "benchmarks.png", dpi=90)


if __name__ == "__main__":
    main()
