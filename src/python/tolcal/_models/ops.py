"""Finding the op at fault, where both sides of a module run the same ones."""

from typing import Any

import torch
from torch import Tensor

from .._arrays.trees import leaves, map_only
from .._kernels.checks import judge_quietly
from .._torch.dispatch import as_if_unwatched, dispatching_to
from .._torch.private import TorchDispatchMode, is_mutable
from .sides import Side

MOST_OPS = 64
COPIES = "clone", "_to_copy", "copy_", "detach"


class _Ops(TorchDispatchMode):
    """Keeps the first call of each op that computes with floats."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.calls: dict[Any, Any] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        has_floats = any(isinstance(x, Tensor) and x.is_floating_point() for x in leaves(args))
        computes = has_floats and not func.is_view and func.overloadpacket.__name__ not in COPIES
        if computes and func not in self.calls and len(self.calls) < MOST_OPS:
            self.calls[func] = map_only(Tensor, Tensor.clone, (args, kwargs))
        return as_if_unwatched(func, args, kwargs)


def _first_tensor(results: Any) -> Tensor:
    return next(y for y in leaves(results) if isinstance(y, Tensor))


def _fails_alone(op: Any, ours: Any, theirs: Any, words: dict[str, Any]) -> bool:
    """Each side gets the tested one's operands, in its own types and on its own device."""
    tensors = [[x for x in leaves(call) if isinstance(x, Tensor)] for call in (ours, theirs)]
    if [x.shape for x in tensors[0]] != [x.shape for x in tensors[1]]:
        return False

    def side(likes: list[Tensor]) -> Any:
        def call(*given: Tensor) -> Tensor:
            converted = (
                x.to(like, copy=is_mutable(op)) for x, like in zip(given, likes, strict=True)
            )
            args, kwargs = map_only(Tensor, lambda _: next(converted), ours)
            return _first_tensor(op(*args, **kwargs))

        return call

    inputs = tuple(x.to(like.device) for x, like in zip(*tensors, strict=True))
    return not judge_quietly(
        side(tensors[0]), side(tensors[1]), inputs, dict(words), holders=((), ())
    )[0]


def op_at_fault(
    kernel: Side, reference: Side, inputs: dict[str, Tensor], words: dict[str, Any]
) -> str | None:
    seen = _Ops(), _Ops()
    for side, ops in zip((kernel, reference), seen, strict=True):
        with dispatching_to(ops), torch.no_grad():
            side(**inputs)
    for op, call in seen[0].calls.items():
        is_random = torch.Tag.nondeterministic_seeded in op.tags
        if (
            op in seen[1].calls
            and not is_random
            and _fails_alone(op, call, seen[1].calls[op], words)
        ):
            return str(op.overloadpacket)
    return None
