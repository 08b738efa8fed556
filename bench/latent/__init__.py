"""A model wrote the kernels and labelled them (model-labelled) without sight of the judge."""

from collections.abc import Callable

from blind.base import Case

from . import dense, indexed, rows

CASES: list[Callable[[], Case]] = [*dense.CASES, *rows.CASES, *indexed.CASES]
