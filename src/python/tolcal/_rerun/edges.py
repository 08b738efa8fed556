"""Just short of a kink or a jump a rerun would show no noise, where a kernel may cross it.

This restates src/lib/noise/edges.c for any op, and tests/vectors holds the two together.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from .._binding import c
from .formats import spacing

Move = Callable[[Tensor, Tensor], Tensor]  # from an exact operand and its reruns, to a new operand
Evaluate = Callable[[Move], Tensor]

# Two slopes count as one within this. A rerun's own arithmetic errs by 2^-13 of its noise.
STRAIGHT_WITHIN = 2.0**-10


def _moved(sign: int, grid: torch.dtype | None) -> Move:
    """Several times its noise away from the exact value.

    Where the op rounds to a grid, not past the next jump, unless the noise itself goes there.
    """

    def move(exact: Tensor, reruns: Tensor) -> Tensor:
        if not sign:
            return exact.expand_as(reruns)
        noise = (reruns - exact).nan_to_num_(0, 0, 0)
        reach = c.KINK_REACH * noise.abs()
        if grid is not None:
            step = spacing(exact.contiguous(), grid) if grid.is_floating_point else 1.0
            reach = torch.minimum(reach, noise.abs().clamp_min(step / 2))
        return exact + sign * reach.copysign(noise)

    return move


def near_kink(evaluate: Evaluate) -> Tensor:
    """Lets the noise through wherever it comes near the side that has a slope."""
    noises = []

    def unmoved(exact: Tensor, reruns: Tensor) -> Tensor:
        noises.append((reruns - exact).abs_().nan_to_num_(0, 0, 0))
        return exact.expand_as(reruns)

    before, ahead, behind = map(evaluate, (unmoved, _moved(1, None), _moved(-1, None)))
    forwards, backwards = ahead - before, before - behind
    steeper = torch.where(forwards.abs() >= backwards.abs(), forwards, backwards)
    noise = steeper.nan_to_num_(0, 0, 0) / c.KINK_REACH
    is_bent = (forwards - backwards).abs_() > steeper.abs().mul_(STRAIGHT_WITHIN)
    size = noise.abs()
    for each in noises:
        size = size.maximum(each * is_bent)
    noise = size.copysign_(noise)
    # It stays on the side that the op can reach, since a root or a logarithm may follow.
    through = before + noise
    is_reachable = (through - ahead).sign() * (through - behind).sign() <= 0
    return through.where(is_reachable, before - noise)


def near_jump(evaluate: Evaluate, grid: torch.dtype | None) -> Tensor:
    """Goes over to the other value wherever the noise comes near the jump."""
    before, ahead, behind = (evaluate(_moved(sign, grid)) for sign in (0, 1, -1))
    return torch.where(ahead != before, ahead, behind)
