"""A third blind set of bugs that one ordinary example does not show.

A model wrote the kernels and labelled them (model-labelled) without sight of the checker.

Each broken kernel matches its reference on the case's inputs and is wrong on some other
legitimate input, which the comment beside the bug names. Each correct kernel raises on
inputs that it does not support.
"""

from collections.abc import Callable

from blind.base import Case

from . import layers, pointwise, reductions

CASES: list[Callable[[], Case]] = [*reductions.CASES, *layers.CASES, *pointwise.CASES]
