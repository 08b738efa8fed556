"""A model's verdict."""

import math
import os
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from .._host.files import replacing
from .._kernels.saved import FailingInputs, save_inputs
from . import page
from .layers import NOT_JUDGED, PASSING, VERDICTS, Layer

# A pass must have judged this share of the calls, and of the weights. Else a fault in a layer that
# is picked at random would go unseen more than once in ten.
LEAST_COVERAGE = 0.9
LISTED = 5


@dataclass(frozen=True)
class ModelReport:
    layers: list[Layer] = field(repr=False)  # each call of a module, in the order that they end
    inputs: FailingInputs | None = field(repr=False)  # those of the first bad module
    heading: str = field(default="", repr=False)
    is_whole: bool = field(default=False, repr=False)  # no module could be judged apart

    @property
    def failures(self) -> list[Layer]:
        """The first failing call of each module."""
        first: dict[str, Layer] = {}
        for layer in (layer for layer in self.layers if layer.has_failed):
            first.setdefault(layer.path, layer)
        return sorted(first.values(), key=lambda layer: layer.verdict == "undecided")

    @property
    def first_bad(self) -> str | None:
        """The path of the first module at fault, where "" is the model's own code."""
        return self.failures[0].path if self.failures else None

    @property
    def not_judged(self) -> list[Layer]:
        return [layer for layer in self.layers if layer.verdict == NOT_JUDGED]

    @property
    def coverage(self) -> float:
        """The share of the calls that were judged, or of the weights if that is less."""
        weights = sum(layer.weights for layer in self.layers)
        by_weights = 1 - sum(layer.weights for layer in self.not_judged) / max(weights, 1)
        return min(1 - len(self.not_judged) / len(self.layers), by_weights)

    @property
    def verdict(self) -> str:
        worst = min((layer.verdict for layer in self.layers), key=VERDICTS.index)
        return "undecided" if not self.failures and self.coverage < LEAST_COVERAGE else worst

    @property
    def passed(self) -> bool:
        return self.verdict in PASSING

    @property
    def error(self) -> float:
        """Of the model's first output, over its RMS, against the reference's own run."""
        return next((layer.accumulated for layer in self.layers if not layer.path), math.nan)

    @property
    def text(self) -> str:
        return "\n".join([*self._verdict_lines(), "", *self._table(), *self._remarks()]) + "\n"

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.text

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the inputs of the first bad module, for `tolcal.load_inputs`."""
        if self.inputs is None:
            raise ValueError("no module has failed, so there are no inputs to save")
        save_inputs(self.inputs, path)

    def save_page(self, path: str | os.PathLike[str]) -> None:
        """Writes one self-contained page, with each layer's error against its depth."""
        with replacing(path) as file:
            file.write(
                page.render(self.layers, list(self._verdict_lines())).encode(errors="replace")
            )

    def _verdict_lines(self) -> Iterator[str]:
        calls, judged = len(self.layers), len(self.layers) - len(self.not_judged)
        if self.failures:
            first, *later = self.failures
            at_op = f", in the op {first.op}" if first.op else ""
            culprit = f"{first.name} ({first.kind}){at_op}"
            yield f"{self.heading}{self.verdict}: the first bad module is {culprit}"
            yield from (f"  {line}" for line in first.text.splitlines())
            if later:
                names = ", ".join(f"{layer.name} ({layer.verdict})" for layer in later[:LISTED])
                more = f" and {len(later) - LISTED} more" if later[LISTED:] else ""
                yield f"  Later, and apart from that: {names}{more}."
            yield "  report.save(path) writes that module's inputs."
        elif self.passed:
            yield f"{self.heading}{self.verdict}: no fault in {judged} of {calls} calls of modules"
        else:
            covered = f"only {self.coverage:.0%} of the model was judged"
            yield f"{self.heading}undecided: no fault was found, but {covered}"
        if math.isfinite(self.error):
            yield f"  The model's output is off by {self.error:.2g} of its RMS."
        if self.is_whole and not self.failures:
            yield "  It was judged whole, so its own noise may hide a small mistake in one layer."

    def _table(self) -> Iterator[str]:
        kinds: dict[str, list[Layer]] = {}
        for layer in self.layers:
            kinds.setdefault(layer.kind, []).append(layer)
        width = max(len("Layer"), *map(len, kinds))
        yield f"  {'Layer':{width}}  Calls  Own error  Verdicts"
        for kind, layers in kinds.items():
            counts = Counter(layer.verdict for layer in layers)
            errors = [layer.error for layer in layers if not math.isnan(layer.error)]
            verdicts = ", ".join(
                f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict]
            )
            largest = f"{max(errors):.2g}" if errors else ""
            yield f"  {kind:{width}}  {len(layers):5}  {largest:>9}  {verdicts}"

    def _remarks(self) -> Iterator[str]:
        said: dict[str, list[str]] = {}
        for layer in self.layers:
            reasons = (
                [f"not judged, since {textwrap.shorten(layer.text, 160)}"]
                if layer.verdict == NOT_JUDGED
                else []
            )
            for remark in (*reasons, *layer.remarks):
                said.setdefault(remark, []).append(layer.name)
        for remark, (first, *others) in list(said.items())[:LISTED]:
            yield f"  {first}{f' and {len(others)} more' if others else ''}: {remark}."
