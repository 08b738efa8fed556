"""One recorded op, evaluated in double: for the reference, with noise, or with real roundings.

Each kind of error has a class.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from .. import _c
from .._torch import narrow, sums
from .._torch.kinds import FUNCTIONS, Kind
from .._torch.precision import computed_in, in_double
from .._torch.record import Step
from .._words import word_value
from . import edges
from .assumptions import Assumptions
from .noise import Noise, overflow
from .origins import USUAL_PROMOTION

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
Results = list[Any]  # tensors, and None for an output that was not asked for


def _listed(result: Any) -> Results:
    return list(result) if isinstance(result, tuple | list) else [result]


def _cloned(results: Results) -> Results:
    return [y if y is None else y.clone() for y in results]


def _with_constants_in(dtype: torch.dtype, arguments: Arguments) -> Arguments:
    """A kernel has to round a constant to compute with it."""
    rounded: Arguments = tree_map_only(
        float,
        lambda c: torch.tensor(c, dtype=torch.float64, device="cpu").to(dtype).item(),
        arguments,
    )
    return rounded


class Runner:
    """Evaluates one step, and keeps what the reference's evaluation found for the reruns."""

    def __init__(self, step: Step, is_final: bool, operands_vary: bool) -> None:
        self.step = step
        self.dtype = step.dtype
        self.computed = computed_in(step.dtype)
        self.is_final = is_final  # the judge allows for its rounding
        self.operands_vary = operands_vary
        self.varies = operands_vary or not (isinstance(self, Exact) or step.is_negligible)
        self.may_share = False  # its result with its operand

    def _keywords(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        takes_dtype = any(
            a.name == "dtype" and a.kwarg_only for a in self.step.op._schema.arguments
        )
        is_widened = takes_dtype and self.dtype.is_floating_point
        return {**kwargs, "dtype": torch.float64} if is_widened else kwargs

    def _cast(self, arguments: Arguments) -> Tensor:
        args, kwargs = arguments
        x: Tensor = args[-1] if isinstance(args[-1], Tensor) else args[1]
        if isinstance(self, Edged) or not self.dtype.is_floating_point:
            x = x.to(self.dtype)
        wide = torch.float64 if self.dtype.is_floating_point else self.dtype
        return x.to(kwargs.get("device", x.device), wide, copy=not self.may_share)

    def meaning(self, arguments: Arguments) -> Results:
        if self.step.kind is Kind.CAST:
            return [self._cast(arguments)]
        args, kwargs = tree_map_only(Tensor, in_double, arguments)
        return _listed(self.step.op(*args, **self._keywords(kwargs)))

    def measure(self, arguments: Arguments, results: Results, a: Assumptions) -> None:
        """Finds out, beside the reference, what the reruns need."""

    def reference(self, arguments: Arguments, a: Assumptions) -> Results:
        results = self.meaning(arguments)
        if self.varies:
            self.measure(arguments, results, a)
        return results

    def noisy(self, arguments: Arguments, noise: Noise) -> Results:
        try:
            return self.meaning(arguments)
        except IndexError as cause:
            raise NotImplementedError(
                f"rounding takes an index of {self.step.op} out of range"
            ) from cause

    def replay(self, arguments: Arguments) -> Results:
        return self.meaning(arguments)


class Exact(Runner):
    """An op that only moves or picks values, or works on integers."""

    def meaning(self, arguments: Arguments) -> Results:
        if self.dtype.is_floating_point:
            arguments = _with_constants_in(self.dtype, arguments)
        results = super().meaning(arguments)
        return [results[0].zero_()] if "empty" in self.step.name else results


class Edged(Runner):
    """An op with a kink or a jump."""

    def measure(self, arguments: Arguments, results: Results, a: Assumptions) -> None:
        self.exact: Arguments = tree_map_only(Tensor, torch.clone, arguments)

    def noisy(self, arguments: Arguments, noise: Noise) -> Results:
        step = self.step
        constants = step.source if noise.shared else computed_in(step.source)

        def evaluate(moved: Arguments) -> Tensor:
            y: Tensor = self.meaning(_with_constants_in(constants, moved))[0]
            return y

        if step.kind is Kind.KINK:
            return [edges.near_kink(evaluate, self.exact, arguments)]
        if step.name in ("fmod", "remainder"):
            y = edges.near_kink(evaluate, self.exact, arguments).contiguous()
            if not self.is_final:
                noise.round(y, self.dtype)
            return [y]
        grid = torch.int64 if step.name in ("round", "floor", "ceil", "trunc") else None
        grid = self.dtype if step.kind is Kind.CAST else grid
        return [edges.near_jump(evaluate, self.exact, arguments, grid)]


class Rounded(Runner):
    """An op whose result is rounded to its type. The subclasses have errors of their own too."""

    def measure(self, arguments: Arguments, results: Results, a: Assumptions) -> None:
        overflow(results[0], self.dtype)

    def unrounded(self, arguments: Arguments, noise: Noise) -> Results:
        """Contiguous, and with the op's own error."""
        return [y if y is None else y.contiguous() for y in self.meaning(arguments)]

    def round_to_f32(self, y: Tensor, noise: Noise) -> None:
        """Only where values cancel or collapse does it matter just how f32 rounds."""
        if self.step.name in ("add", "sub", "rsub", "cumsum"):
            noise.round(y, torch.float32, may_be_scaled=self.step.factors is not None)
        else:
            overflow(y, torch.float32)
            noise.round_roughly(y, torch.float32)

    def noisy(self, arguments: Arguments, noise: Noise) -> Results:
        results = self.unrounded(arguments, noise)
        stored = self.step.rounds_to or (self.computed if self.is_final else self.dtype)
        for y in (y for y in results if y is not None):
            if stored == torch.float32:
                self.round_to_f32(y, noise)
            else:
                noise.round(y, stored, may_be_scaled=self.step.factors is not None)
        return results

    def replay(self, arguments: Arguments) -> Results:
        results = self.meaning(arguments)
        if self.is_final:
            return results
        return [y if y is None else y.to(self.dtype).double() for y in results]


class Function(Rounded):
    def meaning(self, arguments: Arguments) -> Results:
        args, kwargs = arguments
        return super().meaning((tree_map_only(Tensor, Tensor.double, args), kwargs))  # integers too

    def measure(self, arguments: Arguments, results: Results, a: Assumptions) -> None:
        is_tanh = arguments[1].get("approximate") == "tanh"
        self.error = a.noise_of(
            "gelu_tanh" if is_tanh else FUNCTIONS[self.step.name], self.computed
        )
        a.has |= _c.HAS_FUNCTION if self.error.relative else 0

    def unrounded(self, arguments: Arguments, noise: Noise) -> Results:
        if self.step.inputs:
            arguments = _with_constants_in(self.computed, arguments)
        e, x, (y,) = self.error, arguments[0][0], super().unrounded(arguments, noise)
        if e.per_argument or e.per_argument_relative or e.systematic:
            size = y.abs()
            argument = x.double().abs() if isinstance(x, Tensor) else abs(x)
            deviations = e.relative * size + e.absolute
            deviations += (e.per_argument + e.per_argument_relative * size) * argument
            alike = e.systematic and noise.shared
            noise.add(y, deviations.nan_to_num_(0, 0, 0).contiguous(), alike)
        elif e.relative:
            noise.scale(y, e.relative)
        if self.step.name in ("sigmoid", "silu"):  # their exp overflows first
            noise.add(y, torch.full_like(y, e.absolute))
        return [y]


class Sum(Rounded):
    """A sum, a mean or a product of matrices."""

    clean: Results | None = None  # the results, if no rerun changes the operands

    def _has_factors(self) -> bool:
        return any(self.step.kwargs.get(name, 1) not in (0, 1) for name in ("alpha", "beta"))

    def meaning(self, arguments: Arguments) -> Results:
        if self.clean is not None:
            return _cloned(self.clean)
        return _listed(sums.evaluate(self.step, arguments[0], self._keywords(arguments[1])))

    def _factor_type(self, a: Assumptions) -> object:
        dtype = self.step.factors or self.dtype
        family = "convolution" if "convolution" in self.step.name else "matmul"
        may_be_cut = dtype == torch.float32 and family in a.tf32_ops
        if not may_be_cut:
            dtype = a.narrow_products.get(self.step, dtype)
        if dtype != torch.float64:
            a.has |= _c.HAS_F32_PRODUCT if dtype == torch.float32 else _c.HAS_NARROW_PRODUCT
        return "tf32" if may_be_cut else dtype

    def measure(self, arguments: Arguments, results: Results, a: Assumptions) -> None:
        step, (args, kwargs) = self.step, arguments
        kwargs = {k: v for k, v in kwargs.items() if k != "dtype"}
        op = {Kind.SUM: "sum", Kind.MEAN: "mean", Kind.PRODUCT: "dot"}[step.kind]
        dtype = self._factor_type(a) if op == "dot" else self.computed
        a.has |= _c.HAS_SUM
        # The caller's order is that of the sums. Products and atomics take their terms one by one.
        own: dict[str, Any] = {} if step.name in ("sum", "nansum", "mean") else {"order": "serial"}
        if a.narrow_products.get(step) is dtype and getattr(dtype, "itemsize", 0) == 1:
            own["promote_every"] = a.spec.promote_every or USUAL_PROMOTION
        magnitudes, squares = map(_listed, sums.moments(step, args, kwargs))
        self.errors: dict[int, sums.SumError] = {}
        for i, y in enumerate(results):
            if y is not None and y.numel():
                n = sums.count_terms(step, args, kwargs, i)
                parts = narrow.partial_sums(step.name, args, n)
                if parts > 1 and self.dtype.itemsize == 2:
                    own.update(partial=self.dtype, split_k=parts)
                e = a.noise_of(op, dtype, n + (op == "dot"), **own)
                self.errors[i] = sums.size_error(e, n, op == "mean", y, magnitudes[i], squares[i])
        if not self.operands_vary and not self._has_factors():
            self.clean = _cloned(results)

    def unrounded(self, arguments: Arguments, noise: Noise) -> Results:
        if self._has_factors():
            arguments = _with_constants_in(self.dtype if noise.shared else self.computed, arguments)
        results = super().unrounded(arguments, noise)
        for i, error in self.errors.items():
            noise.add(results[i], error.deviations)
            if error.biases is not None:  # a kernel may cut less than its unit does
                results[i].sub_(error.biases, alpha=noise.random.uniform(0, 2))
        return results

    def round_to_f32(self, y: Tensor, noise: Noise) -> None:
        overflow(y, torch.float32)  # a sum's noise has that rounding already


class RunningSum(Rounded):
    def measure(self, arguments: Arguments, results: Results, a: Assumptions) -> None:
        halves = {word_value("acc", t): t for t in (torch.float16, torch.bfloat16)}
        self.accumulator = halves.get(a.spec.acc, self.computed)

    def unrounded(self, arguments: Arguments, noise: Noise) -> Results:
        (terms, dim, *_), (y,) = arguments[0], super().unrounded(arguments, noise)
        # One accumulator's errors: each stays in all the sums after it.
        errors = noise.addition_errors(terms.double(), y.abs().cummax(dim).values, self.accumulator)
        return [y.add_(errors.cumsum(dim))]


class Factors(Rounded):
    """Many values multiplied together."""

    def measure(self, arguments: Arguments, results: Results, a: Assumptions) -> None:
        x, *rest = arguments[0]
        if self.step.name == "prod":
            count = x.numel() / max(results[0].numel(), 1)
        else:
            count = x.shape[rest[0]] if x.ndim else 1
        each = a.noise_of("mul", self.computed).worst
        each = torch.finfo(self.dtype).eps / 2 if self.step.rounds_to else each
        self.deviation = each * math.sqrt(count)

    def unrounded(self, arguments: Arguments, noise: Noise) -> Results:
        results = super().unrounded(arguments, noise)
        noise.scale(results[0], self.deviation)
        return results


RUNNERS: dict[Kind, type[Runner]] = {
    Kind.EXACT: Exact,
    Kind.FUNCTION: Function,
    Kind.KINK: Edged,
    Kind.JUMP: Edged,
    Kind.SUM: Sum,
    Kind.MEAN: Sum,
    Kind.PRODUCT: Sum,
    Kind.RUNNING_SUM: RunningSum,
    Kind.FACTORS: Factors,
}


def _class_of_cast(step: Step, is_final: bool) -> type[Runner]:
    if not step.dtype.is_floating_point:
        return Edged if step.source.is_floating_point else Exact
    if is_final or step.source == step.dtype:
        return Exact
    if step.dtype.itemsize == 1:  # quantising is part of the meaning
        return Edged
    return Exact if step.dtype.itemsize > step.source.itemsize else Rounded


def runner_for(step: Step, is_final: bool, operands_vary: bool) -> Runner:
    if step.kind is Kind.CAST:
        chosen = _class_of_cast(step, is_final)
    elif step.dtype.is_floating_point or (step.kind is Kind.JUMP and step.source.is_floating_point):
        chosen = RUNNERS[step.kind]
    else:
        chosen = Exact
    return chosen(step, is_final, operands_vary)
