"""Just short of a kink or a jump a rerun would show no noise, where a kernel may cross it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from .. import _c
from .noise import spacing

Evaluate = Callable[[Any], Tensor]


def _moved(exact: Any, noisy: Any, sign: int, grid: torch.dtype | None) -> Any:
    """The arguments, taken several times their noise away from the exact ones.

    Where the op rounds to a grid, not past the next jump, unless the noise itself goes there.
    """

    def move(x: Any, rerun: Any) -> Any:
        if not isinstance(x, Tensor) or not x.is_floating_point():
            return rerun
        x = x.double()
        noise = (rerun.double() - x).nan_to_num(0, 0, 0)
        reach = _c.KINK_REACH * noise.abs()
        if grid is not None:
            step = spacing(x.contiguous(), grid) if grid.is_floating_point else 1.0
            reach = torch.minimum(reach, noise.abs().clamp_min(step / 2))
        return x + sign * reach.copysign(noise)

    return tree_map(move, exact, noisy)


def near_kink(evaluate: Evaluate, exact: Any, noisy: Any) -> Tensor:
    """Lets the noise through wherever it comes near the side that has a slope."""
    before, ahead, behind = (evaluate(_moved(exact, noisy, sign, None)) for sign in (0, 1, -1))
    forwards, backwards = ahead - before, before - behind
    steeper = torch.where(forwards.abs() >= backwards.abs(), forwards, backwards)
    noise = steeper.nan_to_num(0, 0, 0) / _c.KINK_REACH
    # It stays on the side that the op can reach, since a root or a logarithm may follow.
    through = before + noise
    is_reachable = (through - ahead).sign() * (through - behind).sign() <= 0
    return through.where(is_reachable, before - noise)


def near_jump(evaluate: Evaluate, exact: Any, noisy: Any, grid: torch.dtype | None) -> Tensor:
    """Goes over to the other value wherever the noise comes near the jump."""
    before, ahead, behind = (evaluate(_moved(exact, noisy, sign, grid)) for sign in (0, 1, -1))
    return torch.where(ahead != before, ahead, behind)
