"""What was found of one call of one module."""

import math
from dataclasses import dataclass, field

PASSING = "right", "noisy", "approximate"
NOT_JUDGED = "not judged"
# Worst first.
VERDICTS = ("wrong", "imprecise", "undecided", "approximate", "noisy", "right", NOT_JUDGED)


@dataclass
class Layer:
    path: str  # in the tested model, where "" is the model itself
    kind: str  # its class's name
    verdict: str = NOT_JUDGED
    text: str = ""  # the judge's report; or why it was not judged
    error: float = math.nan  # its own, on the inputs that it got, over its output's RMS
    accumulated: float = math.nan  # of its output, against the reference's own run
    weights: int = 0  # how many of the reference's it stands for
    remarks: list[str] = field(default_factory=list)
    op: str | None = None  # the one at fault

    @property
    def has_failed(self) -> bool:
        return self.verdict not in (*PASSING, NOT_JUDGED)

    @property
    def name(self) -> str:
        return self.path or "the model itself"
