"""Lines of terms, and the patterns in them that make roundings agree.

This restates src/lib/noise/lines.c, where each constant has its origin. tests/vectors holds the two
together, value for value.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

FINEST_GRAIN = 2.0**-24
SHORTEST_PATTERN = 16
CHANCE_SPAN = 6
ALIKE_BITS = 14
BUCKETS = 64
SAMPLED_STRETCHES = 16
SHORTEST_STRETCH = 8
LONGEST_STRETCH = 512

# For each working type: the integers of its width, its fraction bits, and its exponent's bias.
_LAYOUTS = {torch.float32: (torch.int32, 23, 127), torch.float64: (torch.int64, 52, 1023)}


def piece_size(x: Tensor) -> int:
    return 1 << 17 if x.device.type == "cpu" else 1 << 24  # a CPU works on what fits its cache


def working_type(*operands: Tensor) -> torch.dtype:
    return torch.float64 if any(x.dtype == torch.float64 for x in operands) else torch.float32


class Lines:
    """Lines along the last axis, in the working type a piece at a time."""

    def __init__(self, values: Tensor, dtype: torch.dtype, is_cleaned: bool = True) -> None:
        self.values, self.dtype = values, dtype
        self.n = values.shape[-1]
        self.is_cleaned = is_cleaned  # what is not finite counts as 0
        self.whole = self._prepared(values) if values.numel() <= piece_size(values) else None

    def _prepared(self, piece: Tensor) -> Tensor:
        piece = piece.to(self.dtype)
        return piece.nan_to_num(0, 0, 0) if self.is_cleaned else piece

    def each(self, measure: Callable[[Tensor], Sequence[Tensor]]) -> list[Sequence[Tensor]]:
        if self.whole is not None:
            return [measure(self.whole)]
        count = max(piece_size(self.values) * self.values.shape[-2] // self.values.numel(), 1)
        return [measure(self._prepared(piece)) for piece in self.values.split(count, -2)]

    def map(self, measure: Callable[[Tensor], Sequence[Tensor]]) -> Sequence[Tensor]:
        """`measure` keeps a line's results on the last axis."""
        pieces = self.each(measure)
        if len(pieces) == 1:
            return pieces[0]
        return [torch.cat(parts, -2) for parts in zip(*pieces, strict=True)]


def sums_of_sizes(x: Tensor) -> tuple[Tensor, Tensor]:
    sizes = x.abs()
    return sizes.sum(-1, keepdim=True), sizes.square_().sum(-1, keepdim=True)


def scale_from_sums(magnitudes: Tensor, squares: Tensor, n: int) -> Tensor:
    n = max(n, 1)
    return torch.maximum(squares.div(n).sqrt_().nan_to_num_(0, 0, 0), magnitudes / n)


# ---- Patterns. Each gives one value for each line, or None if no line has the pattern. ----


def _running_sums(x: Tensor) -> Tensor:
    """At the end of each block."""
    n = x.shape[-1]
    block = min(1 << int(math.log2(n) / 2) - 1, LONGEST_STRETCH)
    if n % block:
        x = torch.nn.functional.pad(x, (0, -n % block))
    return torch.unflatten(x, -1, (-1, block)).sum(-1).cumsum(-1)


def find_climb(lines: Lines, sums: Sequence[Tensor] | None = None) -> Tensor | None:
    def measure(x: Tensor) -> tuple[Tensor, ...]:
        lowest, highest = _running_sums(x).aminmax(dim=-1, keepdim=True)
        return highest.clamp_min_(0).sub_(lowest.clamp_max_(0)), *(() if sums else sums_of_sizes(x))

    if lines.n < SHORTEST_PATTERN:
        return None
    span, *own = lines.map(measure)
    magnitudes, squares = sums or own
    climbs = span > torch.minimum(squares.sqrt().mul_(CHANCE_SPAN), magnitudes / 2)
    return span.div_(magnitudes).where(climbs, 0) if climbs.any() else None


def _sketch(x: Tensor, stretches: int = 1) -> tuple[Tensor, Tensor, Tensor]:
    """Repeats, unsigned repeats, and how many are not 0. A ramp is sought within each stretch."""
    integers, fraction_bits, bias = _LAYOUTS[x.dtype]
    hashes = (x.abs().view(integers) >> fraction_bits - ALIKE_BITS).int()
    hashes.add_(1023 - bias << ALIKE_BITS).mul_(0x1E3779B1)
    hashes.bitwise_xor_((hashes >> 16).bitwise_and_(0xFFFF)).mul_(0x7FEB352D)
    places = (hashes >> 25).add_(BUCKETS).long()  # a bucket, and then the hash's sign

    signs = x.sign()
    present = signs.abs()
    counts = x.new_zeros(2, *x.shape[:-1], 2 * BUCKETS)
    counts[0].scatter_add_(-1, places, signs)
    counts[1].scatter_add_(-1, places, present)
    nonzero = present.sum(-1, keepdim=True)
    squares = (counts[..., ::2] - counts[..., 1::2]).square_().sum(-1, keepdim=True)
    repeats = squares.sub_(nonzero, alpha=2).div_(nonzero * (nonzero - 2)).clamp_(0, 1)

    # Each mask is 1 or 0 in floats, which a CPU handles several times faster than bools.
    rises = x.unflatten(-1, (stretches, -1)).diff()
    is_even = (rises[..., 1:] - rises[..., :-1]).eq_(0).mul_(rises.ne_(0)[..., 1:])
    even_rises = is_even.mul_(present.unflatten(-1, (stretches, -1))[..., 2:]).sum((-2, -1))
    repeats.masked_fill_(even_rises.unsqueeze(-1) > nonzero / 2, 1)
    repeats.masked_fill_(nonzero < SHORTEST_PATTERN, 0)
    return repeats[0], repeats[1], nonzero


def _find_suspects(lines: Lines, least: float) -> Tensor | None:
    """The lines whose sample does not rule such repeats out; None if they are too short for one."""
    stretch = max(math.ceil(8 / least / SAMPLED_STRETCHES), SHORTEST_STRETCH)
    apart = lines.n // SAMPLED_STRETCHES
    if stretch > LONGEST_STRETCH or 2 * stretch > apart:
        return None
    sample = lines.values.unfold(-1, stretch, apart)[..., :SAMPLED_STRETCHES, :].flatten(-2)
    _, repeats, nonzero = Lines(sample, lines.dtype).map(lambda x: _sketch(x, SAMPLED_STRETCHES))
    return ((repeats >= least / 4) | (nonzero < sample.shape[-1] / 3)).squeeze(-1)


@dataclass(frozen=True)
class Repeats:
    signed: Tensor
    unsigned: Tensor
    nonzero: Tensor
    most: float


def find_repeats(lines: Lines, least: float) -> Repeats | None:
    if lines.n < SHORTEST_PATTERN:
        return None
    suspects = _find_suspects(lines, least)
    if suspects is None or suspects.all():
        signed, unsigned, nonzero = lines.map(_sketch)
    elif suspects.any():
        found = torch.stack(list(Lines(lines.values[suspects], lines.dtype).map(_sketch)))
        every_line = found.new_zeros(3, *suspects.shape, 1)
        every_line[:, suspects] = found
        signed, unsigned, nonzero = every_line
    else:
        return None
    most = float(torch.maximum(signed, unsigned).max())
    return Repeats(signed, unsigned, nonzero, most) if most >= least else None


def _grains_and_norms(x: Tensor) -> tuple[Tensor, Tensor]:
    integers, fraction_bits, _ = _LAYOUTS[x.dtype]
    sizes = x.abs()
    bits = sizes.view(integers)
    fraction = bits & (1 << fraction_bits) - 1
    without_lowest = (bits - (fraction & -fraction)).view(x.dtype)
    lowest = sizes.where(fraction == 0, sizes - without_lowest)
    grains = lowest.masked_fill_(sizes == 0, math.inf).amin(-1, keepdim=True)
    return grains, torch.linalg.vector_norm(x, dim=-1, keepdim=True)


def find_grain(lines: Lines, least: float, most: float) -> Sequence[Tensor] | None:
    """Each line's grain and its norm, if any has a `least` grain and a norm of at `most` so many.

    As a rule a line shows a bit that is too fine at once, so the first look is a short one.
    """
    for looked_at in (Lines(lines.values[..., :SHORTEST_PATTERN], lines.dtype), lines):
        grains, norms = looked_at.map(_grains_and_norms)
        if not (grains >= norms.div(most).clamp_min_(least)).any():
            return None
    return grains, norms


def in_grains(magnitude: Tensor, grain: Tensor) -> Tensor:
    return (magnitude / grain).masked_fill_(grain < FINEST_GRAIN, math.inf)
