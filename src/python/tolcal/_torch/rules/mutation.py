"""Ops that write into their arguments, or work on lists of tensors, as plain ops and copies."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from .. import private

aten: Any = torch.ops.aten


def _one_by_one(op: Any, *args: Any, **kwargs: Any) -> list[Tensor] | None:
    """An op on lists of tensors, as optimisers use on a GPU."""
    name = op.overloadpacket.__name__.removeprefix("_foreach_")
    name = name.replace("maximum", "clamp_min").replace("minimum", "clamp_max")  # take numbers too
    function = aten.linalg_vector_norm if name == "norm" else getattr(aten, name)
    takes_value = any(argument.name == "tensor2" for argument in private.schema_of(op).arguments)
    results = []
    for i in range(len(next(x for x in args if isinstance(x, list)))):
        own = [x[i] if isinstance(x, list) else x for x in args]
        if takes_value and len(own) > 3:
            value = own.pop()
            kwargs = {"value": value[i].item() if isinstance(value, Tensor) else value}
        results.append(function(*own, **kwargs))
    return None if private.is_mutable(op) else results


def _filled_at_random(op: Any, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    with private.without_modes():
        drawn = op(x.clone(), *args, **kwargs)
    return x.copy_(drawn)


def functional_twin(op: Any) -> Any:
    """The op that gives what this one writes: `add` for `add_`, and `__and__` for `__iand__`."""
    name = op.overloadpacket.__name__
    name = "__" + name[3:] if name.startswith("__i") else name.removesuffix("_")
    return getattr(aten, f"{name}_functional", None) or getattr(aten, name, None)


def _in_place(twin: Any, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return x.copy_(twin(x, *args, **kwargs))


def _into(op: Any, outs: list[str], *args: Any, **kwargs: Any) -> Any:
    targets = [kwargs.pop(name) for name in outs]
    results = op.overloadpacket(*args, **kwargs)
    if len(targets) == 1:
        return targets[0].resize_(results.shape).copy_(results)
    return tuple(t.resize_(y.shape).copy_(y) for t, y in zip(targets, results, strict=True))


def respelling_of(op: Any) -> Callable[..., Any] | None:
    """PyTorch marks these families by their names alone."""
    name = op.overloadpacket.__name__
    if op.namespace != "aten" or torch.Tag.inplace_view in op.tags:
        return None
    if name.startswith("_foreach_"):
        return partial(_one_by_one, op)
    if outs := [argument.name for argument in private.schema_of(op).arguments if argument.is_out]:
        return partial(_into, op, outs)
    if not (name.endswith("_") and private.is_mutable(op)):
        return None
    if isinstance(
        private.schema_of(op).arguments[0].type, torch.ListType
    ):  # as a fused optimiser's are
        return None
    if private.can_decompose(op) and torch.Tag.nondeterministic_seeded in op.tags:
        return op.decompose  # type: ignore[no-any-return]
    if torch.Tag.nondeterministic_seeded in op.tags:
        return partial(_filled_at_random, op)
    return partial(_in_place, twin) if (twin := functional_twin(op)) else None
