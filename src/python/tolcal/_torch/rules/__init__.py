"""A rule for each of PyTorch's ops. Each file adds a family of them to the table.

An op with no entry is a view, a random draw or a write, which its schema tells; or else it means
what PyTorch decomposes it into.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import torch

from ..._rerun.rule import Kind, Rule
from .. import private
from . import (  # noqa: F401
    attention,
    composites,
    convolution,
    movement,
    mutation,
    pointwise,
    products,
    quantised,
    reductions,
    resampling,
)
from .table import RULES, expanded, respelled

_REGISTERED: dict[Any, Rule] = {}
UNRECORDED = Rule(Kind.UNRECORDED)
DECOMPOSED = expanded()


def register(op: Any, meaning: Callable[..., Any]) -> None:
    _REGISTERED[op] = expanded(meaning, runs_natively=False)
    rule_of.cache_clear()


def _by_schema(op: Any) -> Rule:
    if op.namespace in ("prim", "profiler"):
        return UNRECORDED
    if op.namespace != "aten":
        return expanded(op.impl_aten if op.namespace == "prims" else None, runs_natively=False)
    if private.is_mutable(op) and torch.Tag.inplace_view not in op.tags:
        return expanded(runs_natively=False)
    if not any("Tensor" in str(result.type) for result in private.schema_of(op).returns):
        return UNRECORDED
    if private.can_decompose(op):  # such as `to` and `reshape`, which may be views or copies
        return respelled(op.decompose) if op.is_view else DECOMPOSED
    if op.is_view or {torch.Tag.inplace_view, torch.Tag.nondeterministic_seeded} & set(op.tags):
        return UNRECORDED
    return DECOMPOSED


@cache
def rule_of(op: Any) -> Rule:
    for known in (_REGISTERED.get(op), _REGISTERED.get(op.overloadpacket), RULES.get(op)):
        if known:
            return known
    if meaning := mutation.respelling_of(op):
        twin = mutation.functional_twin(op)
        return replace(respelled(meaning), written=RULES[twin].written if twin in RULES else None)
    return RULES.get(op.overloadpacket) or _by_schema(op)
