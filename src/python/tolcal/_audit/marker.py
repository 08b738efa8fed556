"""`@pytest.mark.tolcal(...)`, which says what the audit is to allow one test."""

from dataclasses import dataclass, fields
from typing import Any

import pytest


@dataclass(frozen=True)
class Marker:
    precision: Any = None
    approximation: float | None = None
    skip: str | None = None

    @staticmethod
    def of(item: pytest.Item) -> "Marker":
        """The nearest mark's words override those of a class or a module."""
        words: dict[str, Any] = {}
        for mark in item.iter_markers("tolcal"):
            if mark.args or mark.kwargs.keys() - {each.name for each in fields(Marker)}:
                raise ValueError("it takes only the keywords precision, approximation and skip")
            words = {**mark.kwargs, **words}
        if not words:
            return Marker()
        from .._kernels.precision import make_approximation, make_precision

        make_precision(words.get("precision"))
        make_approximation(words.get("approximation"))
        if "skip" in words and not (isinstance(words["skip"], str) and words["skip"].strip()):
            raise ValueError('skip takes the reason, as in skip="a quantiser"')
        return Marker(**words)
