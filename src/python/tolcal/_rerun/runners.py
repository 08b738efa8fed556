"""One step, evaluated in double and in a batch of reruns. Each kind of error has a function."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .._binding import c
from . import edges
from .assumptions import Assumptions
from .formats import computed_in, overflow, with_constants_in
from .noise import Noise, function_deviation, is_exact_result
from .operands import (
    Results,
    aligned,
    batched,
    call,
    call_on_reruns,
    exact_of,
    require_indices_in_range,
)
from .rule import Arguments, Kind
from .sum_error import sum_error
from .tape import Step, parts_of, with_parts
from .values import Value

# From a step, its operands and its exact results, to its results in each rerun.
Runner = Callable[[Step, Arguments, Results, Noise, Assumptions], Results]


def _working_type(step: Step) -> torch.dtype:
    return torch.float32 if step.role.is_coarse else torch.float64


def _type_for_moving(step: Step, arguments: Arguments, wide: torch.dtype) -> torch.dtype | None:
    """Values that were only moved are moved as they are, so that reading a few rows of a large
    table costs no more than those rows."""
    if step.rule.kind is Kind.JUMP or not any(x.dtype.is_floating_point for x in step.inputs):
        return None
    for x, place in zip(parts_of(arguments, Value), step.inputs, strict=True):
        if x.exact.dtype != place.dtype or (x.reruns is not None and x.exact.is_floating_point()):
            return wide
    return None


def _converted(step: Step, x: Tensor, wide: torch.dtype) -> Tensor:
    """A cast, which rounds only if that is part of the meaning."""
    if step.role.kind is Kind.JUMP or not step.dtype.is_floating_point:
        x = x.to(step.dtype)
    keeps_type = step.role.kind is Kind.CAST and x.is_floating_point()
    dtype = x.dtype if keeps_type or not step.dtype.is_floating_point else wide
    return x.to(step.result.storage.device, dtype, copy=step.role.kind is Kind.ROUNDING)


def exact_results(step: Step, arguments: Arguments) -> Results:
    kind = step.role.kind
    if kind is Kind.FILL:
        y = step.result
        return [torch.full(y.shape, step["value"], dtype=y.dtype, device=y.storage.device)]
    if step.rule.kind is Kind.CAST:
        results = [_converted(step, arguments["self"].exact, torch.float64)]
        if kind is Kind.ROUNDING and step.overflows:
            overflow(results[0], step.dtype)
        return results
    if kind is not Kind.EXACT:
        return call(step, exact_of(arguments), torch.float64)
    dtype = _type_for_moving(step, arguments, torch.float64)
    if step.dtype.is_floating_point:
        arguments = with_constants_in(step.dtype, arguments)
    if step.role.operands_vary:
        require_indices_in_range(step, exact_of(arguments))
    return call(step, exact_of(arguments), dtype)


def _exact(step: Step, arguments: Arguments, exact: Results, *_: object) -> Results:
    dtype = _type_for_moving(step, arguments, _working_type(step))
    if step.dtype.is_floating_point:
        arguments = with_constants_in(step.dtype, arguments)
    return [
        y if y is None or y.is_floating_point() else y.to(own.dtype)
        for y, own in zip(call_on_reruns(step, arguments, dtype), exact, strict=True)
    ]


def _cast(step: Step, arguments: Arguments, *_: object) -> Results:
    return [_converted(step, arguments["self"].reruns, _working_type(step))]


def _rounded(step: Step, y: Tensor, noise: Noise) -> Tensor:
    """With the rounding of a step's result to its type. y is the caller's to give away."""
    role = step.role
    dtype = step.setting.rounds_to or (computed_in(step.dtype) if role.is_final else step.dtype)
    if role.gives_coarse:
        y = y.float()
    if step.overflows:
        overflow(y, dtype)
    is_covered = y.dtype == dtype or (dtype == torch.float32 and role.kind is Kind.SUM)
    if is_covered:  # by the rerun's own rounding, or by a sum's noise
        return y if len(y) == noise.count else y.expand(noise.count, *y.shape[1:]).contiguous()
    if dtype == torch.float32 and not (step.rule.cancels or role.kind is Kind.ROUNDING):
        return noise.rounded_roughly(y, dtype)
    return noise.rounded(y, dtype, may_be_scaled=step.setting.factors is not None)


def _unperturbed(step: Step, arguments: Arguments, exact: Results, is_changed: bool) -> Results:
    """The op on each rerun's operands, with no error of its own."""
    if step.role.operands_vary or is_changed:
        return call_on_reruns(step, arguments, _working_type(step))
    return [y if y is None else y[None].clone() for y in exact]


def _rounding(
    step: Step, arguments: Arguments, exact: Results, noise: Noise, _: Assumptions
) -> Results:
    x = arguments["self"]
    before = exact[0][None] if x.reruns is None else x.reruns
    dtype = torch.float32 if step.role.gives_coarse else torch.float64
    return [_rounded(step, before.to(step.result.storage.device, dtype, copy=True), noise)]


def _operands_like(step: Step, arguments: Arguments, y: Tensor) -> tuple[Tensor, Tensor]:
    """A function's first operand and its second, or 0."""
    named = batched(step, arguments)
    numbers = [named.get(name, 0) for name in (step.rule.argument, "other", "exponent")]
    x, other, exponent = (torch.as_tensor(x, dtype=y.dtype, device=y.device) for x in numbers)
    return x, other + exponent


def _function(
    step: Step, arguments: Arguments, exact: Results, noise: Noise, a: Assumptions
) -> Results:
    computed = computed_in(step.dtype)
    own = with_constants_in(computed, arguments) if step.inputs else arguments
    e = a.noise_of_function(step, lambda: _operands_like(step, own, exact[0])[0])
    a.has |= c.HAS_FUNCTION if e.relative else 0
    (clean,) = _unperturbed(step, own, exact, own is not arguments)
    y = clean
    if e.per_argument or e.per_argument_relative or e.systematic:
        x, _ = _operands_like(step, own, y)
        y = noise.added(y, function_deviation(e, x, y), e.systematic)
    elif e.relative:
        y = noise.scaled(y, e.relative)
    if step.rule.underflows_early:
        y = noise.added(y, torch.full_like(y[:1], e.absolute))
    if not step.role.is_before_jump:
        return [_rounded(step, y, noise)]
    x, other = _operands_like(step, own, clean)
    is_exact = is_exact_result(e, step.rule.function, x, other, clean)
    is_exact &= clean.to(step.setting.rounds_to or step.dtype).to(clean.dtype) == clean
    return [clean.where(is_exact, _rounded(step, y.clone(), noise))]


def _edge(step: Step, arguments: Arguments, _: Results, noise: Noise, __: Assumptions) -> Results:
    working, rule = _working_type(step), step.rule

    def crossed(own: Arguments) -> Tensor:
        def evaluate(move: edges.Move) -> Tensor:
            def operand(x: Value) -> Tensor:
                if x.reruns is None:
                    return x.exact
                reruns = aligned(step, x.reruns)
                if not reruns.is_floating_point():
                    return reruns
                return move(x.exact.to(reruns.device, working), reruns.to(working))

            moved = with_parts(own, Value, operand)
            if rule.kind is Kind.CAST:
                return _converted(step, moved["self"], working)
            y: Tensor = call(step, moved, working)[0]
            return y if step.role.operands_vary else y[None]

        if step.role.kind is Kind.KINK:
            return edges.near_kink(evaluate)
        return edges.near_jump(evaluate, step.dtype if rule.kind is Kind.CAST else rule.grid)

    # A kernel may compare with a constant in the operand's type, or in f32.
    wide, narrow = (
        with_constants_in(t, arguments) for t in (computed_in(step.source), step.source)
    )
    y = crossed(wide)
    if narrow is not wide or len(y) == 1:
        y = noise.by_kind(y, crossed(narrow))
    return [noise.rounded(y, step.dtype) if rule.is_rounded and not step.role.is_final else y]


def _sum(step: Step, arguments: Arguments, exact: Results, noise: Noise, a: Assumptions) -> Results:
    role, working = step.role, _working_type(step)
    wide, narrow = (with_constants_in(t, arguments) for t in (computed_in(step.dtype), step.dtype))
    results = _unperturbed(step, wide, exact, wide is not arguments)
    if narrow is not wide:  # a kernel may take alpha and beta in the operands' type
        others = _unperturbed(step, narrow, exact, True)
        results = [noise.by_kind(*pair) for pair in zip(results, others, strict=True)]

    def operand(x: Value) -> Tensor:
        return x.exact.float() if role.is_coarse and x.exact.dtype == torch.float64 else x.exact

    assert step.rule.terms
    may_be_exact = not role.operands_vary and not role.is_scaled_later
    each = step.rule.terms(step, with_parts(arguments, Value, operand), may_be_exact)
    for i, terms in enumerate(each):
        if terms is None or not exact[i].numel():
            continue
        e, is_mean = a.noise_of_sum(step, terms.n), step.rule.function == "mean"
        deviations, biases = sum_error(e, terms, exact[i].to(terms.scale.dtype), is_mean)
        results[i] = noise.added(results[i], deviations[None].to(working))
        if biases is not None:
            results[i] = noise.less_biases(results[i], biases[None].to(working))
    return [y if y is None else _rounded(step, y, noise) for y in results]


def _running_sum(
    step: Step, arguments: Arguments, exact: Results, noise: Noise, a: Assumptions
) -> Results:
    (y,) = _unperturbed(step, arguments, exact, False)
    if y.ndim > 1:
        x, axis = arguments[step.rule.argument], step["dim"] % (y.ndim - 1) + 1
        terms = (x.exact[None] if x.reruns is None else x.reruns).to(y.dtype)
        errors = noise.addition_errors(terms, y.abs().cummax(axis).values, a.accumulator(step))
        y = errors.cumsum(axis).add_(y)  # each stays in all the sums after it
    return [_rounded(step, y, noise)]


def _factors(
    step: Step, arguments: Arguments, exact: Results, noise: Noise, a: Assumptions
) -> Results:
    (y,) = _unperturbed(step, arguments, exact, False)
    shape = step[step.rule.argument].shape
    count = math.prod(shape) if step["dim"] is None or not shape else shape[step["dim"]]
    each = a.noise_of("mul", computed_in(step.dtype)).worst
    if step.setting.rounds_to:
        each = torch.finfo(step.setting.rounds_to).eps / 2
    return [_rounded(step, noise.scaled(y, each * math.sqrt(count)), noise)]


RUNNERS: dict[Kind, Runner] = {
    Kind.EXACT: _exact,
    Kind.CAST: _cast,
    Kind.ROUNDING: _rounding,
    Kind.FUNCTION: _function,
    Kind.KINK: _edge,
    Kind.JUMP: _edge,
    Kind.SUM: _sum,
    Kind.RUNNING_SUM: _running_sum,
    Kind.FACTORS: _factors,
}
