"""A scoreboard fails if tolcal makes more mistakes on it than are on record."""

from typing import NamedTuple


class Mistakes(NamedTuple):
    rejected: int  # of the correct kernels
    passed: int  # of the broken ones


def is_worse(label: str, found: Mistakes, on_record: Mistakes) -> bool:
    worse = found.rejected > on_record.rejected or found.passed > on_record.passed
    if worse:
        print(f"WORSE: {label} has {found}, and {on_record} is on record")
    return worse
