"""What one of PyTorch's ops reads and writes."""

from functools import cache
from typing import Any, NamedTuple

import torch

from .._torch import private
from .steps import Origin

OVERWRITERS = ("copy_", "fill_", "zero_", "_foreach_zero_")
# These are marked as random for a dropout that they may do.
SELDOM_RANDOM = ("attention", "rnn", "lstm", "gru")
# By a part of an op's name, the flag that lets it use TF32.
TF32_KINDS = {"convolution": "convolution", "rnn": "rnn", "mm": "matmul"}


class Signature(NamedTuple):
    origin: Origin
    name: str
    arguments: tuple[str, ...]
    written: frozenset[str]
    unread: frozenset[str] = frozenset()  # the op takes only the shape, or overwrites the values
    is_view: bool = False
    tf32_kind: str | None = None


@cache
def signature_of(op: Any) -> Signature:
    name, schema = op.overloadpacket.__name__, private.schema_of(op)
    arguments = tuple(argument.name for argument in schema.arguments)
    # Unlike the schema, this knows that batch_norm updates its running statistics.
    info = private.SchemaInfo(schema)
    written = frozenset(argument for argument in arguments if info.is_mutable(argument))
    if op.namespace not in ("aten", "prims"):
        return Signature(Origin.KERNEL, f"the custom op {op.namespace}::{name}", arguments, written)
    origin = Origin.OP
    if "empty" in name:
        origin = Origin.BLANK
    elif torch.Tag.nondeterministic_seeded in op.tags and not any(w in name for w in SELDOM_RANDOM):
        origin = Origin.DRAW
    unread = {argument.name for argument in schema.arguments if argument.is_out}
    fills = name in OVERWRITERS or (origin is Origin.DRAW and name.endswith("_"))
    if fills or name.endswith("_like") or name.startswith("new_"):
        unread.add("self")
    if torch.Tag.inplace_view in op.tags:
        written, unread = frozenset(), set(arguments)
    is_view = op.is_view and not private.can_decompose(op)
    kinds = (kind for part, kind in TF32_KINDS.items() if part in name.replace("gamma", ""))
    return Signature(
        origin, name, arguments, written, frozenset(unread), is_view, next(kinds, None)
    )
