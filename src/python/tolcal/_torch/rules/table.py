"""The one table of rules. A key is an op of torch.ops, for all its overloads, or one overload."""

from collections.abc import Callable
from typing import Any

import torch

from ..._rerun.rule import Kind, Rule

RULES: dict[Any, Rule] = {}
LACKING: list[str] = []  # the ops that this release of PyTorch does not have


def add(rule: Rule, names: str) -> None:
    """The names are aten's, such as "exp add.Tensor"."""
    for name in names.split():
        packet, _, overload = name.partition(".")
        op = getattr(torch.ops.aten, packet, None)
        op = getattr(op, overload, None) if overload else op
        if op is None:
            LACKING.append(name)
        elif op in RULES:
            raise ValueError(f"{name} has a rule already")
        else:
            RULES[op] = rule


def expanded(meaning: Callable[..., Any] | None = None, **more: Any) -> Rule:
    return Rule(Kind.EXPANDED, meaning=meaning, **more)


def respelled(meaning: Callable[..., Any], **more: Any) -> Rule:
    return Rule(Kind.EXPANDED, meaning=meaning, respells=True, **more)
