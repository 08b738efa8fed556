"""Each step's role, from the steps before and after it."""

import torch

from .formats import with_constants_in
from .rule import Kind
from .tape import Place, Step, Storage, Tape

MOVES = Kind.EXACT, Kind.CAST, Kind.WRITE
HAS_NO_ERROR = (*MOVES, Kind.FILL, Kind.FIXED, Kind.KINK, Kind.JUMP)


def _results(step: Step) -> list[Storage]:
    return [y.storage for y in step.outputs if y]


def _mark_final(tape: Tape, steps: list[Step], stored: list[torch.dtype | None]) -> None:
    used = {y.storage for y, dtype in zip(tape.outputs, stored, strict=True) if y.dtype != dtype}
    for step in reversed(steps):
        step.role.is_final = used.isdisjoint(_results(step))
        types = {x.dtype for x in (*step.inputs, *step.outputs) if x and x.dtype.is_floating_point}
        keeps_type = len(types) == 1 and all(y and y.dtype in types for y in step.outputs)
        if not (step.role.is_final and step.rule.kind in MOVES and keeps_type):
            used.update(x.storage for x in step.inputs)


def _is_quantising(step: Step) -> bool:
    """Such a cast is part of the meaning. A fused kernel's own cast to fp8 is only a rounding."""
    if step.rule.kind is not Kind.CAST or step.source == step.dtype:
        return False
    if not step.dtype.is_floating_point:
        return step.source.is_floating_point
    return step.dtype.itemsize == 1 and step.setting.factors is None


def _kind_of(step: Step) -> Kind:
    kind = step.rule.kind
    if kind is Kind.CAST:
        gives_floats = step.dtype.is_floating_point
        if _is_quantising(step) and not (gives_floats and step.role.is_final):
            return Kind.JUMP
        holds_all = step.source == step.dtype or step.dtype.itemsize > step.source.itemsize
        return kind if holds_all or step.role.is_final or not gives_floats else Kind.ROUNDING
    if step.dtype.is_floating_point or kind in (Kind.FILL, Kind.WRITE, Kind.FIXED):
        return kind
    return kind if kind is Kind.JUMP and step.source.is_floating_point else Kind.EXACT


def _mark_what_follows(tape: Tape, steps: list[Step]) -> None:
    used = {y.storage for y in tape.outputs}
    before_jump: set[Storage] = set()
    scaled: set[Storage] = set()
    for step in reversed(steps):
        role, results = step.role, _results(step)
        role.is_before_jump = not before_jump.isdisjoint(results)
        role.is_scaled_later = not scaled.isdisjoint(results)
        operands = [x.storage for x in step.inputs]
        picks = any(y in used and not y.dtype.is_floating_point for y in results)
        jumps = role.kind is Kind.JUMP or _is_quantising(step) or picks
        if jumps or (role.is_before_jump and role.kind is not Kind.SUM):
            before_jump.update(operands)
        if role.is_scaled_later or step.rule.function in ("mul", "div", "dot"):
            scaled.update(operands)
        used.update(operands)


def _rounds_a_constant(step: Step) -> bool:
    compares = step.role.kind in (Kind.KINK, Kind.JUMP) and step.source.is_floating_point
    return compares and with_constants_in(step.source, step.arguments) is not step.arguments


def _mark_what_varies(steps: list[Step], may_use_f32: bool) -> None:
    varying: set[Storage] = set()
    coarse: set[Storage] = set()
    for step in steps:
        role, operands = step.role, [x.storage for x in step.inputs]
        role.operands_vary = not varying.isdisjoint(operands) and role.kind is not Kind.FIXED
        has_error = role.kind not in HAS_NO_ERROR or step.rule.is_rounded
        has_error = has_error and step.dtype.is_floating_point and not step.setting.is_negligible
        role.varies = role.operands_vary or has_error or _rounds_a_constant(step)
        if not role.varies:
            continue
        varying.update(_results(step))
        if may_use_f32 and not role.is_before_jump:
            role.is_coarse = not coarse.isdisjoint(operands)
            rounds_coarsely = has_error and step.dtype.itemsize <= 2 and not role.is_final
            role.gives_coarse = role.is_coarse or rounds_coarsely
            coarse.update(_results(step) if role.gives_coarse else ())


def _mark_origins(steps: list[Step]) -> None:
    """`a.float() @ b.float()` is how a reference says that narrow factors are added in f32."""
    origins: dict[Storage, torch.dtype] = {}

    def widest_origin(places: list[Place]) -> torch.dtype:
        return max((origins.get(x.storage, x.dtype) for x in places), key=lambda t: t.itemsize)

    for step in steps:
        floats = [x for x in step.inputs if x.dtype.is_floating_point]
        if not floats or step.dtype == torch.float64:
            continue
        if step.rule.factors:
            origin = widest_origin([step[name] for name in step.rule.factors])
            if origin.itemsize < step.dtype.itemsize and not step.setting.factors:
                step.role.origin = origin
            continue
        if step.rule.function in ("mul", "div"):  # a kernel applies fp8's scales after the core
            whole = [x for x in floats if x.shape == step.result.shape]
            in_a_byte = [x for x in whole if widest_origin([x]).itemsize == 1]
            floats = [x for x in in_a_byte if widest_origin([x]) != torch.float8_e8m0fnu]
        elif step.rule.kind not in (Kind.CAST, Kind.EXACT):
            continue
        if floats and widest_origin(floats).itemsize < step.result.dtype.itemsize:
            origins[step.result.storage] = widest_origin(floats)


def plan(tape: Tape, stored: list[torch.dtype | None], has_ieee_f32: bool) -> None:
    """Drops the steps that no output needs, and fills in the roles of the others.

    `stored` is the type of each of the kernel's outputs. If all are 16-bit, a value that carries a
    16-bit rounding is rerun in f32, whose own error is 2^-13 of that rounding or less.
    """
    steps = tape.steps = tape.steps_behind(tape.outputs)
    _mark_final(tape, steps, stored)
    for step in steps:
        step.role.kind = _kind_of(step)
    _mark_what_follows(tape, steps)
    is_narrow = all(dtype and dtype.is_floating_point and dtype.itemsize <= 2 for dtype in stored)
    has_doubles = any(y and y.dtype == torch.float64 for step in steps for y in step.outputs)
    _mark_what_varies(steps, is_narrow and has_ieee_f32 and not has_doubles)
    _mark_origins(steps)
