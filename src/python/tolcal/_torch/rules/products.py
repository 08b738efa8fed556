"""Products of matrices and vectors."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..._rerun.formats import widened
from ..._rerun.rule import Arguments, Axes, Kind, Rule, Stretches
from ..._rerun.tape import Step
from ..._rerun.terms import Terms, terms_of_moments, terms_of_product
from . import axes
from .reductions import moments
from .table import add, expanded, respelled


def _block_size(x: Tensor) -> int:
    """The elements of a large weight that are widened at a time."""
    return 1 << (17 if x.is_cpu else 25)


def _product(a: Tensor, b: Tensor, dtype: torch.dtype) -> Tensor:
    """A weight that meets only a few rows takes longer to widen whole than to multiply."""
    if b.dtype != dtype and b.numel() > max(_block_size(b), 16 * a.numel()):
        width = max(_block_size(b) * b.shape[-1] // b.numel(), 1)
        a = a.to(dtype)
        return torch.cat([a @ part.to(dtype) for part in b.split(width, -1)], -1)
    if a.dtype != dtype and a.numel() > max(_block_size(a), 16 * b.numel()):
        return _product(b.mT, a.mT, dtype).mT
    return a.to(dtype) @ b.to(dtype)


def _with_addend(step: Step, arguments: Arguments, y: Tensor) -> Tensor:
    if "self" in step.rule.factors:
        return y
    added = arguments["self"].to(y.dtype) * arguments.get("beta", 1)
    return torch.add(added, y, alpha=arguments.get("alpha", 1))


def _evaluate(step: Step, arguments: Arguments, dtype: torch.dtype) -> Tensor:
    left, right = step.rule.factors
    return _with_addend(step, arguments, _product(arguments[left], arguments[right], dtype))


def _sums_of_stretches(step: Step, arguments: Arguments, length: int) -> Iterator[Tensor]:
    a, b = (arguments[name] for name in step.rule.factors)
    working = torch.float32 if step.dtype.itemsize <= 2 else torch.float64  # as for reruns
    for left, right in zip(a.split(length, -1), b.split(length, -2), strict=True):
        yield _product(left, right, working).double()


def _terms(step: Step, arguments: Arguments, exact: bool) -> list[Terms | None]:
    left, right = step.rule.factors
    terms = terms_of_product(arguments[left], arguments[right], exact and left == "self")
    if left == "self":
        return [terms]
    # The addend is one more term.
    alpha, n = abs(step["alpha"]), terms.n + 1
    addend = (arguments["self"].to(terms.scale.dtype) * step["beta"]).abs_().nan_to_num_(0, 0, 0)
    scale = torch.hypot(terms.scale * (alpha * terms.n**0.5), addend).div_(n**0.5)
    return [replace(terms, n=n, scale=scale, magnitude=terms.magnitude * alpha + addend)]


def _axes(step: Step, axis: int) -> Axes:
    left, right = step.rule.factors
    from_the_end = len(step.result.shape) - axis
    own: Axes = {"self": axes.broadcast_axis(step["self"], step.result, axis)}
    own[left] = None if from_the_end == 1 else axis
    own[right] = None if from_the_end == 2 else axis
    return own


def _without_unread_addend(a: Arguments) -> Arguments:
    return a | {"self": a["self"].new_zeros(())} if a.get("beta") == 0 else a


def _terms_over_the_batch(step: Step, arguments: Arguments, _: bool) -> list[Terms | None]:
    a, b = arguments["batch1"], arguments["batch2"]
    (magnitudes,), (squares,) = moments(step, arguments)
    return [terms_of_moments(len(a) * a.shape[-1] + 1, magnitudes, squares, (a, b))]


def _into_wider(product: Callable[..., Tensor]) -> Rule:
    def meaning(*args: Any, **kwargs: Any) -> Tensor:
        *operands, dtype = args
        return product(*map(widened, operands), **kwargs).to(dtype)

    return expanded(meaning, runs_natively=False)


def _add_to_vector(c: Tensor, a: Tensor, x: Tensor, **factors: Any) -> Tensor:
    return torch.addmm(c[..., None], a, x[:, None], **factors)[:, 0]


PRODUCT = Rule(
    Kind.SUM,
    function="dot",
    family="matmul",
    evaluate=_evaluate,
    terms=_terms,
    axes=_axes,
    stretches=Stretches(
        lambda step: step[step.rule.factors[0]].shape[-1], _sums_of_stretches, _with_addend
    ),
    prepare=_without_unread_addend,
)
add(replace(PRODUCT, factors=("self", "mat2"), broadcasts=True), "mm.default")
add(replace(PRODUCT, factors=("mat1", "mat2"), broadcasts=True), "addmm.default")
add(replace(PRODUCT, factors=("self", "mat2")), "bmm.default")
add(replace(PRODUCT, factors=("batch1", "batch2")), "baddbmm.default")
add(
    replace(
        PRODUCT,
        factors=("batch1", "batch2"),
        evaluate=None,
        axes=None,
        stretches=None,
        terms=_terms_over_the_batch,
        partials=lambda step, _: step["batch1"].shape[0] + 1,
    ),
    "addbmm",
)
add(expanded(lambda a, x: torch.mm(a, x[:, None])[:, 0]), "mv.default")
add(expanded(lambda x, y: torch.mm(x[None], y[:, None])[0, 0]), "dot.default vdot.default")
add(expanded(_add_to_vector), "addmv.default")
for name in "mm", "bmm", "addmm", "baddbmm":
    add(_into_wider(getattr(torch, name)), f"{name}.dtype")


def _grouped(
    a: Tensor,
    b: Tensor,
    offs: Tensor | None = None,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """An operand with two axes is cut into groups, which end at `offs`. What is left over is 0."""
    left, right = widened(a), widened(b)
    ends = [] if offs is None else offs.tolist()
    groups = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
    if a.ndim == 3 and b.ndim == 3:
        y = left @ right
    elif a.ndim == 2 and b.ndim == 2:
        y = torch.stack([left[:, group] @ right[group] for group in groups])
    elif a.ndim == 2:
        rest = left.new_zeros(len(a) - ends[-1], b.shape[-1])
        y = torch.cat([*(left[group] @ right[i] for i, group in enumerate(groups)), rest])
    else:
        rest = left.new_zeros(a.shape[1], b.shape[-1] - ends[-1])
        y = torch.cat([*(left[i] @ right[:, group] for i, group in enumerate(groups)), rest], 1)
    return (y if bias is None else y + bias).to(out_dtype or a.dtype)


add(respelled(_grouped), "_grouped_mm.default")
