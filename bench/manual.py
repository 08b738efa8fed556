"""The figures that docs/benchmarks.md states. A benchmark fails only if it does worse than they."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"


def stated(section: str, label: str) -> list[float]:
    """The first number of each cell, in the section's row that starts with that label."""
    text = PAGE.read_text().partition(f"\n## {section}\n")[2].partition("\n## ")[0]
    for line in text.splitlines():
        first, *cells = (cell.strip(" *") for cell in line.strip("|").split("|"))
        if first.replace("`", "") == label:
            numbers = (re.search(r"\d[\d,]*(\.\d+)?", cell) for cell in cells)
            return [float(n[0].replace(",", "")) for n in numbers if n]
    sys.exit(f"{PAGE} has no row {label!r} under {section!r}")


def is_worse(section: str, label: str, mistakes: Sequence[int]) -> bool:
    """`mistakes` is the row's last counts."""
    counts = stated(section, label)[-len(mistakes) :]
    worse = any(ours > theirs for ours, theirs in zip(mistakes, counts, strict=True))
    if worse:
        print(f"WORSE than the manual: {label} has {list(mistakes)}, and it says {counts}")
    return worse
