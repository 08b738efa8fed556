"""Correct and broken CPU models of GPU kernels, each beside a test's reference.

A model wrote the kernels and labelled them (model-labelled) without sight of the judge.
"""

from collections.abc import Callable

from . import attention, pointwise, products, rows, scans
from .base import Case

CASES: list[Callable[[], Case]] = [
    *attention.CASES,
    *scans.CASES,
    *rows.CASES,
    *products.CASES,
    *pointwise.CASES,
]

__all__ = ["CASES", "Case"]
