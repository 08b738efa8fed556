"""Calling a step's op: on the reference's operands, and on those of each rerun."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .rule import Arguments, Kind
from .tape import Step, parts_of, with_parts
from .values import Value

Results = list[Any]  # tensors, and None for an output that was not asked for


def exact_of(arguments: Arguments) -> Arguments:
    return with_parts(arguments, Value, lambda x: x.exact)


def converted(step: Step, arguments: Arguments, dtype: torch.dtype | None) -> Arguments:
    """With every float in that type. A function takes its integers as floats too."""
    if dtype is None:
        return arguments
    takes_all = step.role.kind is Kind.FUNCTION

    def convert(x: Tensor) -> Tensor:
        return x.to(dtype) if x.dtype != dtype and (takes_all or x.is_floating_point()) else x

    return with_parts(arguments, Tensor, convert)


def call(step: Step, arguments: Arguments, dtype: torch.dtype | None) -> Results:
    """The op on tensors, in that type; or with None, in the types that they have."""
    if step.rule.evaluate and dtype:
        results = step.rule.evaluate(step, arguments, dtype)
    else:
        arguments = converted(step, arguments, dtype)
        if dtype and step.dtype.is_floating_point and "dtype" in step.defaults:
            arguments = {**arguments, "dtype": dtype}
        if "device" in arguments:
            arguments = {**arguments, "device": step.result.storage.device}
        results = step.op(**arguments)
    return list(results) if isinstance(results, tuple | list) else [results]


def aligned(step: Step, reruns: Tensor) -> Tensor:
    """So that it broadcasts to the result's reruns."""
    missing = len(step.result.shape) + 1 - reruns.ndim
    if missing:  # a single number may also be on the CPU
        return reruns[(slice(None), *[None] * missing)].to(step.result.storage.device)
    return reruns


def batched(step: Step, arguments: Arguments) -> Arguments:
    def operand(x: Value) -> Tensor:
        return x.exact if x.reruns is None else aligned(step, x.reruns)

    return with_parts(arguments, Value, operand)


def require_indices_in_range(step: Step, arguments: Arguments) -> None:
    """A CPU would raise an error, but on a GPU it would end the context."""
    for indices, lowest, limit in step.rule.indices(arguments) if step.rule.indices else ():
        if indices.numel() and not lowest <= int(indices.min()) <= int(indices.max()) < limit:
            raise NotImplementedError(f"rounding takes an index of {step.line} out of range")


def _each_rerun(step: Step, arguments: Arguments, dtype: torch.dtype | None, count: int) -> Results:
    def once(x: Value) -> Value | Tensor:
        if x.reruns is not None:
            return x
        return x.exact.to(dtype) if dtype and x.exact.is_floating_point() else x.exact

    def of_rerun(i: int) -> Callable[[Any], Tensor]:
        return lambda x: x.reruns[i]

    arguments = with_parts(arguments, Value, once)
    moves_indices = any(not x.exact.is_floating_point() for x in parts_of(arguments, Value))
    runs = []
    for i in range(count):
        own = with_parts(arguments, Value, of_rerun(i))
        if moves_indices:
            require_indices_in_range(step, own)
        runs.append(call(step, own, dtype))
    return [None if each[0] is None else torch.stack(each) for each in zip(*runs, strict=True)]


def call_on_reruns(step: Step, arguments: Arguments, dtype: torch.dtype | None) -> Results:
    """Each result has a first axis for the rerun, of extent 1 if no operand varies."""
    counts = [len(x.reruns) for x in parts_of(arguments, Value) if x.reruns is not None]
    if not counts:
        return [y if y is None else y[None] for y in call(step, exact_of(arguments), dtype)]
    if step.rule.broadcasts:
        return call(step, batched(step, arguments), dtype)
    return _each_rerun(step, arguments, dtype, counts[0])
