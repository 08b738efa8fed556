"""Holding a router's choices still, so that a near tie sends no token to another expert."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

TOP_K = torch.topk, Tensor.topk
ARGMAX = torch.argmax, Tensor.argmax
# Two scores tie if they are within this many steps of the tested type: each may carry a rounding of
# its logit, of its exponential and of its quotient, and a step is two roundings.
TIE_STEPS = 3


class Rankings(TorchFunctionMode):
    """Notes the indices of each top-k or argmax. Given `choose`, it takes that one's instead."""

    def __init__(self, choose: Callable[[int, Tensor, Tensor, int], Tensor] | None = None) -> None:
        super().__init__()
        self.choose = choose
        self.made: list[Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if func not in (*TOP_K, *ARGMAX) or not args[0].is_floating_point():
            return result
        scores, is_top_k = args[0], func in TOP_K
        dim = kwargs.get(
            "dim", args[1 + is_top_k] if len(args) > 1 + is_top_k else -1 if is_top_k else None
        )
        if dim is None:
            return result
        own = result.indices if is_top_k else result
        indices = own if own.ndim == scores.ndim else own.unsqueeze(dim)
        if self.choose:
            indices = self.choose(len(self.made), scores, indices, dim)
        self.made.append(indices)
        if not self.choose:
            return result
        if is_top_k:
            return torch.return_types.topk((scores.gather(dim, indices), indices))
        return indices.view(own.shape)


def repeating(made: list[Tensor]) -> Rankings:
    def choose(i: int, scores: Tensor, own: Tensor, dim: int) -> Tensor:
        return made[i].to(own.device) if i < len(made) and made[i].shape == own.shape else own

    return Rankings(choose)


def following_at_ties(made: list[Tensor], eps: float) -> Rankings:
    """Takes the other side's choice wherever its scores are as high as this side's own."""

    def choose(i: int, scores: Tensor, own: Tensor, dim: int) -> Tensor:
        if i >= len(made) or made[i].shape != own.shape or made[i].max() >= scores.shape[dim]:
            return own
        theirs = made[i].to(own.device)
        ranked = [scores.gather(dim, each).sort(dim).values for each in (own, theirs)]
        room = TIE_STEPS * eps * ranked[0].abs().amax(dim, keepdim=True)
        return torch.where(
            ((ranked[0] - ranked[1]).abs() <= room).all(dim, keepdim=True), theirs, own
        )

    return Rankings(choose)
