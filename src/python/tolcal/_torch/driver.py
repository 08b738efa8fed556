"""From a kernel's outputs and a PyTorch function, to a computation that the library can judge."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .._arrays.trees import (
    leaves,
    map_leaves,
    named_outputs,
    paired_with,
)
from .._binding.profiles import has_own_device
from .._binding.words import make_spec, word_value
from .._rerun.assumptions import USUAL_PROMOTION
from .._rerun.computation import Adapter, Computation
from .._rerun.plan import plan
from .._rerun.player import Player
from .._rerun.tape import Tape
from . import devices
from .record import Recording, record
from .recorder import Call
from .tensors import as_tensor
from .usage_warnings import require_known_values

ONE_OP_WORDS = (
    "op n outputs scale scale_b scale_c dtype_b alpha beta signs reference reference_order"
)


def _in_order_of(actual: Any, results: Any) -> Any:
    return results if actual is None else list(paired_with(named_outputs(actual), results).values())


@dataclass(frozen=True)
class Reference:
    """A function, its arguments, and the words that hold for it."""

    function: Callable[..., Any]
    inputs: tuple[Any, ...]
    kwargs: dict[str, Any]
    words: dict[str, Any]

    @staticmethod
    def of(function: Callable[..., Any], inputs: Any, words: dict[str, Any]) -> "Reference":
        for name in ONE_OP_WORDS.split():
            if name in words:
                raise TypeError(
                    f"{name} describes one op, whereas a function says all that itself. "
                    f"If it is an argument of the function, pass kwargs={{{name!r}: ...}}."
                )
        words = dict(words)
        kwargs = words.pop("kwargs", {})
        make_spec(words)  # names a stray keyword before the function can miss it
        inputs, kwargs = map_leaves(as_tensor, (inputs, kwargs))
        return Reference(function, inputs, kwargs, words)

    def _doubles_are_exact(self, outputs: list[Tensor]) -> bool:
        """A reference that upcasts to f64 asks to be exact, and says nothing of a kernel that has
        no doubles to take or to give."""
        is_asked = word_value("acc", self.words.get("acc") or "f32") == word_value("acc", "f64")
        if is_asked or any(y.dtype == torch.float64 for y in outputs):
            return False
        tensors = [x for x in leaves((self.inputs, self.kwargs)) if isinstance(x, Tensor)]
        doubles = [x for x in tensors if x.dtype == torch.float64 and x.layout == torch.strided]
        return all(bool(((x.float() == x) | x.isnan()).all()) for x in doubles)

    def record(
        self, actual: Any, outputs: list[Tensor], watcher: Callable[[Call], None] | None = None
    ) -> Recording:
        """`outputs` is the leaves of `actual`."""
        recording = record(
            self.function,
            self.inputs,
            self.kwargs,
            arrange=partial(_in_order_of, actual),
            doubles_are_exact=self._doubles_are_exact(outputs),
            watcher=watcher,
        )
        require_known_values(recording.tape)
        return recording


def _gives_rankings(tape: Tape) -> bool:
    indices = {y.storage for y in tape.outputs if y.dtype == torch.int64}
    rankings = (step for step in tape.steps if step.rule.ranks)
    return any(y and y.storage in indices for step in rankings for y in step.outputs)


def _mark_recurrent_gradients(tape: Tape) -> None:
    lines = {step.line.partition(" (")[0] for step in tape.steps if step.setting.is_recurrent}
    backward = {f"the backward pass of {line}" for line in lines}
    for step in tape.steps if backward else ():
        if step.line.partition(" (")[0] in backward:
            step.setting = replace(step.setting, is_recurrent=True)


def computation_of(
    tape: Tape,
    stored: list[torch.dtype | None],
    words: dict[str, Any],
    adapt: Adapter = lambda values, _: values,
) -> tuple[Computation, list[str]]:
    """Under what the inputs' device implies; and that, in words for the report's head."""
    device = tape.device()
    _mark_recurrent_gradients(tape)
    has_convolutions = any(step.rule.family == "convolution" for step in tape.steps)
    plan(tape, stored, devices.has_ieee_f32(device, has_convolutions))
    unit = words.get("unit")
    said: list[str] = []
    if not unit and not has_own_device(words.get("profile")):
        unit = devices.unit_of(device)
        said += filter(None, [devices.note_on_unit(device)])
    origins = {step.role.origin for step in tape.steps if step.role.origin}
    arithmetic = devices.arithmetic_of(device, unit, words.get("profile"), origins)
    if "dtype" in words:
        arithmetic = replace(arithmetic, tf32_ops=frozenset())
    if in_tf32 := arithmetic.tf32_ops & {step.family for step in tape.steps}:
        said.append(f"TF32 allowed in {' and '.join(sorted(in_tf32))}")
    if any(t.itemsize == 1 for t in arithmetic.cores) and not words.get("promote_every"):
        said.append(f"fp8 taken as promote_every={USUAL_PROMOTION}")
    if tape.narrow_ops:
        said.append(f"16-bit roundings allowed inside {', '.join(sorted(tape.narrow_ops))}")
    if _gives_rankings(tape):
        said.append("indices compared as they are (assert_top_k allows for near ties)")
    return Computation(Player(tape), make_spec(words | {"unit": unit}), arithmetic, adapt), said
