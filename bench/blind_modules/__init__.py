"""A model wrote the kernels and labelled them (model-labelled) without sight of the judge."""

from collections.abc import Callable

from blind.base import Case

from . import functions, modules

CASES: list[Callable[[], Case]] = [*modules.CASES, *functions.CASES]
