"""A sum's terms and its error, on the tensors' own device.

This restates lines.c, products.c and sum.c of src/lib/noise, where each constant has its origin.
tests/vectors holds the two together, value for value.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

import torch
from torch import Tensor

from .. import _c

DEVIATIONS_IN_BOUND = 4
FEWEST_REPEATS = 1e-3
FINEST_GRAIN = 2.0**-24
SHORTEST_PATTERN = 16
CHANCE_SPAN = 6
ALIKE_BITS = 14
BUCKETS = 64
SAMPLED_STRETCHES = 16
SHORTEST_STRETCH = 8
LONGEST_STRETCH = 512
DOMINANT_SHARE = 0.125
THIN_EXTENT = 16
F32_GRAINS = 2.0**24

# For each working type: the integers of its width, its fraction bits, and its exponent's bias.
_LAYOUTS = {torch.float32: (torch.int32, 23, 127), torch.float64: (torch.int64, 52, 1023)}


@dataclass(frozen=True)
class Terms:
    """Each output's terms, as in term_summary. A pattern that no output has is None."""

    n: int
    scale: Tensor
    magnitude: Tensor
    climb: Tensor | None = None
    repeats: Tensor | None = None  # these three come together
    unsigned_repeats: Tensor | None = None
    nonzero: Tensor | None = None
    grains: Tensor | None = None

    def map(self, change: Callable[[Tensor], Tensor]) -> "Terms":
        changed = {name: change(x) for name, x in vars(self).items() if isinstance(x, Tensor)}
        return Terms(self.n, **changed)


def _piece_size(x: Tensor) -> int:
    return 1 << 17 if x.device.type == "cpu" else 1 << 24  # a CPU works on what fits its cache


def _working_type(*operands: Tensor) -> torch.dtype:
    return torch.float64 if any(x.dtype == torch.float64 for x in operands) else torch.float32


class _Lines:
    """Lines along the last axis, in the working type a piece at a time."""

    def __init__(self, values: Tensor, dtype: torch.dtype, is_cleaned: bool = True) -> None:
        self.values, self.dtype = values, dtype
        self.n = values.shape[-1]
        self.is_cleaned = is_cleaned  # what is not finite counts as 0
        self.whole = self._prepared(values) if values.numel() <= _piece_size(values) else None

    def _prepared(self, piece: Tensor) -> Tensor:
        piece = piece.to(self.dtype)
        return piece.nan_to_num(0, 0, 0) if self.is_cleaned else piece

    def each(self, measure: Callable[[Tensor], Sequence[Tensor]]) -> list[Sequence[Tensor]]:
        if self.whole is not None:
            return [measure(self.whole)]
        count = max(_piece_size(self.values) * self.values.shape[-2] // self.values.numel(), 1)
        return [measure(self._prepared(piece)) for piece in self.values.split(count, -2)]

    def map(self, measure: Callable[[Tensor], Sequence[Tensor]]) -> Sequence[Tensor]:
        """`measure` keeps a line's results on the last axis."""
        pieces = self.each(measure)
        if len(pieces) == 1:
            return pieces[0]
        return [torch.cat(parts, -2) for parts in zip(*pieces, strict=True)]


def _sums(x: Tensor) -> tuple[Tensor, Tensor]:
    sizes = x.abs()
    return sizes.sum(-1, keepdim=True), sizes.square_().sum(-1, keepdim=True)


def _scale_from_sums(magnitudes: Tensor, squares: Tensor, n: int) -> Tensor:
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


def _find_climb(lines: _Lines, sums: Sequence[Tensor] | None = None) -> Tensor | None:
    def measure(x: Tensor) -> tuple[Tensor, ...]:
        lowest, highest = _running_sums(x).aminmax(dim=-1, keepdim=True)
        return highest.clamp_min_(0).sub_(lowest.clamp_max_(0)), *(() if sums else _sums(x))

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


def _find_suspects(lines: _Lines, least: float) -> Tensor | None:
    """The lines whose sample does not rule such repeats out; None if they are too short for one."""
    stretch = max(math.ceil(8 / least / SAMPLED_STRETCHES), SHORTEST_STRETCH)
    apart = lines.n // SAMPLED_STRETCHES
    if stretch > LONGEST_STRETCH or 2 * stretch > apart:
        return None
    sample = lines.values.unfold(-1, stretch, apart)[..., :SAMPLED_STRETCHES, :].flatten(-2)
    _, repeats, nonzero = _Lines(sample, lines.dtype).map(lambda x: _sketch(x, SAMPLED_STRETCHES))
    return ((repeats >= least / 4) | (nonzero < sample.shape[-1] / 3)).squeeze(-1)


@dataclass(frozen=True)
class _Repeats:
    signed: Tensor
    unsigned: Tensor
    nonzero: Tensor
    most: float


def _find_repeats(lines: _Lines, least: float) -> _Repeats | None:
    if lines.n < SHORTEST_PATTERN:
        return None
    suspects = _find_suspects(lines, least)
    if suspects is None or suspects.all():
        signed, unsigned, nonzero = lines.map(_sketch)
    elif suspects.any():
        found = torch.stack(list(_Lines(lines.values[suspects], lines.dtype).map(_sketch)))
        every_line = found.new_zeros(3, *suspects.shape, 1)
        every_line[:, suspects] = found
        signed, unsigned, nonzero = every_line
    else:
        return None
    most = float(torch.maximum(signed, unsigned).max())
    return _Repeats(signed, unsigned, nonzero, most) if most >= least else None


def _grains_and_norms(x: Tensor) -> tuple[Tensor, Tensor]:
    integers, fraction_bits, _ = _LAYOUTS[x.dtype]
    sizes = x.abs()
    bits = sizes.view(integers)
    fraction = bits & (1 << fraction_bits) - 1
    without_lowest = (bits - (fraction & -fraction)).view(x.dtype)
    lowest = sizes.where(fraction == 0, sizes - without_lowest)
    grains = lowest.masked_fill_(sizes == 0, math.inf).amin(-1, keepdim=True)
    return grains, torch.linalg.vector_norm(x, dim=-1, keepdim=True)


def _find_grain(lines: _Lines, least: float, most: float) -> Sequence[Tensor] | None:
    """Each line's grain and its norm, if any has a `least` grain and a norm of at `most` so many.

    As a rule a line shows a bit that is too fine at once, so the first look is a short one.
    """
    for looked_at in (_Lines(lines.values[..., :SHORTEST_PATTERN], lines.dtype), lines):
        grains, norms = looked_at.map(_grains_and_norms)
        if not (grains >= norms.div(most).clamp_min_(least)).any():
            return None
    return grains, norms


def _in_grains(magnitude: Tensor, grain: Tensor) -> Tensor:
    return (magnitude / grain).masked_fill_(grain < FINEST_GRAIN, math.inf)


# ---- The terms of each kind of op ----
#
# `exact` says that no rerun changes the operands, and that the result is not scaled by what may be
# no power of two, which a kernel might do to the terms instead. Only then can a sum be exact.
# The search for exact sums gives up past `most_grains`, which need be larger only for a sum in f64.


def terms_of_rows(x: Tensor, exact: bool = False, most_grains: float = F32_GRAINS) -> Terms:
    """For sums over the last axis."""
    n, shape = x.shape[-1], x.shape[:-1]
    lines = _Lines(x.reshape(math.prod(shape), n), _working_type(x))
    magnitudes, squares = sums = lines.map(_sums)
    terms = Terms(n, _scale_from_sums(magnitudes, squares, n), magnitudes)
    if x.numel():
        terms = replace(terms, climb=_find_climb(lines, sums))
        if r := _find_repeats(lines, FEWEST_REPEATS):
            terms = replace(terms, repeats=r.signed, unsigned_repeats=r.unsigned, nonzero=r.nonzero)
        if exact and (found := _find_grain(lines, FINEST_GRAIN, most_grains)):
            terms = replace(terms, grains=_in_grains(magnitudes, found[0]))
    return terms.map(lambda each: each.view(shape))


def _weighted_sums(lines: _Lines, weights: Tensor, squared: Tensor) -> Sequence[Tensor]:
    """The lines' magnitudes times some columns of weights, and their squares times others."""

    def measure(x: Tensor) -> tuple[Tensor, Tensor]:
        sizes = x.abs()
        return sizes @ weights, sizes.square_() @ squared

    return lines.map(measure)


def _channel_squares(lines: _Lines) -> Tensor:
    """As shares of the largest, in a column."""
    first, *others = (part for (part,) in lines.each(lambda x: (x.square().sum(-2),)))
    squares = sum(others, first).unsqueeze(-1)
    return squares.div_(squares.amax(-2, keepdim=True)).nan_to_num_(0, 0, 0)


def _estimate_sizes(rows: _Lines, columns: _Lines) -> tuple[Tensor, Tensor]:
    """Each output's scale and magnitude: the larger of those with and without dominant channels."""
    of_rows, of_columns = _channel_squares(rows), _channel_squares(columns)
    shared = of_rows * of_columns
    is_other = shared <= shared.sum(-2, keepdim=True) * DOMINANT_SHARE
    if not is_other.all():
        kept = torch.cat([torch.ones_like(is_other), is_other], -1)
        of_rows, of_columns, shared = of_rows * kept, of_columns * kept, shared * kept
    row_sizes, row_squares = _weighted_sums(rows, of_columns.sqrt(), of_columns)
    column_sizes, column_squares = _weighted_sums(columns, of_rows.sqrt(), of_rows)
    row_sizes = (row_sizes / shared.sqrt().sum(-2, keepdim=True)).nan_to_num_(0, 0, 0)
    row_rms = (row_squares / shared.sum(-2, keepdim=True)).sqrt_().nan_to_num_(0, 0, 0)
    column_rms = column_squares.div_(rows.n).sqrt_().nan_to_num_(0, 0, 0)

    def largest_product(left: Tensor, right: Tensor) -> Tensor:
        first = left[..., :1] * right[..., :1].mT
        return first if left.shape[-1] == 1 else first.clamp_min_(left[..., 1:] * right[..., 1:].mT)

    return largest_product(row_rms, column_rms), largest_product(row_sizes, column_sizes)


def _product_of_lines(rows: _Lines, columns: _Lines, exact: bool, most_grains: float) -> Terms:
    """The terms have a pattern only if both factors do. So the columns, which are the larger
    operand, are searched only for what would matter beside the rows."""
    n = rows.n
    if min(n, rows.values.shape[-2], columns.values.shape[-2]) <= THIN_EXTENT:
        weights = torch.cat([x for (x,) in rows.each(lambda x: (x.abs(),))], -2).mT
        # A value that is not finite spoils only outputs that are not finite either.
        as_they_are = _Lines(columns.values, columns.dtype, is_cleaned=False)
        magnitudes, squares = _weighted_sums(as_they_are, weights, weights.square())
        magnitudes, squares = magnitudes.mT.nan_to_num(0, 0, 0), squares.mT
        terms = Terms(n, _scale_from_sums(magnitudes, squares, n), magnitudes)
    else:
        terms = Terms(n, *_estimate_sizes(rows, columns))

    if (climb := _find_climb(rows)) is not None and (other := _find_climb(columns)) is not None:
        terms = replace(terms, climb=climb * other.mT)
    left = _find_repeats(rows, FEWEST_REPEATS)
    if left and (right := _find_repeats(columns, FEWEST_REPEATS / left.most)):
        terms = replace(
            terms,
            repeats=left.signed * right.signed.mT,
            unsigned_repeats=left.unsigned * right.unsigned.mT,
            nonzero=torch.minimum(left.nonzero, right.nonzero.mT),
        )
    if exact and (found := _find_grain(rows, FINEST_GRAIN, most_grains)):
        grain, norm = found
        fewest = max(float((norm / grain).min()), 1)
        if found := _find_grain(columns, FINEST_GRAIN / float(grain.max()), most_grains / fewest):
            grain = grain.where(grain >= FINEST_GRAIN, 0) * found[0].mT
            terms = replace(terms, grains=_in_grains(norm * found[1].mT, grain))
    return terms


def terms_of_product(
    a: Tensor, b: Tensor, exact: bool = False, most_grains: float = F32_GRAINS
) -> Terms:
    """For a @ b, each with two axes or more. One may be of any narrower type: it is never widened
    whole."""
    dtype = _working_type(a, b)
    if not a.numel() or not b.numel():
        shape = (*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
        zeros = a.new_zeros(shape, dtype=dtype)
        return Terms(a.shape[-1], zeros, zeros)
    rows, columns = _Lines(a, dtype), _Lines(b.mT, dtype)
    if b.shape[-1] < a.shape[-2]:
        return _product_of_lines(columns, rows, exact, most_grains).map(lambda each: each.mT)
    return _product_of_lines(rows, columns, exact, most_grains)


def terms_of_moments(
    n: int,
    magnitudes: Tensor,
    squares: Tensor,
    operands: Sequence[Tensor] = (),
    exact: bool = False,
    is_mean: bool = False,
) -> Terms:
    """For any other linear op, from its results on the operands' magnitudes and on their squares.

    Each term is a product of one value from each of `operands`, and every output gets the patterns
    that these have as a whole. Give `exact` only if no other values are added.
    """
    if is_mean:
        magnitudes, squares = magnitudes * n, squares * n
    magnitudes = magnitudes.nan_to_num(0, 0, 0)
    terms = Terms(n, _scale_from_sums(magnitudes, squares, n), magnitudes)
    if not operands or not all(x.numel() for x in operands):
        return terms
    lines = [_Lines(x.reshape(1, -1), magnitudes.dtype) for x in sorted(operands, key=torch.numel)]
    if len(lines) == 1:
        terms = replace(terms, climb=_find_climb(lines[0]))

    found: list[_Repeats] = []
    for each in lines:
        repeats = _find_repeats(each, FEWEST_REPEATS / math.prod(r.most for r in found))
        if not repeats:
            break
        found.append(repeats)
    else:
        shares = [r.nonzero / each.n for r, each in zip(found, lines, strict=True)]
        terms = replace(
            terms,
            repeats=torch.stack([r.signed for r in found]).prod(),
            unsigned_repeats=torch.stack([r.unsigned for r in found]).prod(),
            nonzero=torch.stack(shares).min() * n,
        )

    searches = (_find_grain(each, FINEST_GRAIN, math.inf) for each in lines if exact)
    grains = [grain for grain, _ in filter(None, searches)]
    if len(grains) == len(lines):
        terms = replace(terms, grains=_in_grains(magnitudes, torch.stack(grains).prod()))
    return terms.map(lambda each: each if each.shape == magnitudes.shape else _fill(each, terms))


def _fill(value: Tensor, terms: Terms) -> Tensor:
    return value.reshape(()).expand(terms.magnitude.shape)


# ---- Their error ----


def _sum_noise(e: _c.Noise, t: Terms, y: Tensor, factor: float) -> tuple[Tensor, Tensor]:
    """tolcal_sum_noise(), on flat tensors."""
    total = y.abs().nan_to_num_(0, 0, 0)
    magnitude = t.magnitude if factor == 1 else t.magnitude * factor
    agreement = (total / magnitude).nan_to_num_(1, 1, 1).clamp_max_(1)
    deviation = (agreement * e.aligned).add_(e.relative).mul_(total)
    deviation.add_(t.scale, alpha=e.per_scale)

    reach = total
    if t.climb is not None:
        reach = torch.maximum(total, t.climb * magnitude)
        climbing = (reach - total).mul_(math.sqrt(3) * (e.relative + e.bias))
        deviation.clamp_min_(climbing.add_(total, alpha=e.relative))

    resolved = max(1e-13, 4 * torch.finfo(t.scale.dtype).eps)
    least = max((DEVIATIONS_IN_BOUND * e.repeating) ** 2, resolved)
    is_within_a_step = (t.scale * (t.n * (1 - least))).le_(t.magnitude)
    repeated = is_within_a_step * total
    if t.repeats is not None and t.unsigned_repeats is not None and t.nonzero is not None:
        repeats = agreement.square().mul_(t.unsigned_repeats).clamp_min_(t.repeats)
        spread = (t.magnitude / t.scale).mul_(-2 / t.n).add_(2).sqrt_()
        by_chance = (2.0**-ALIKE_BITS / 2 / spread).masked_fill_(is_within_a_step.bool(), 0)
        repeats.sub_(by_chance).clamp_min_(0)
        alike = repeats.sqrt().mul_(4).clamp_max_(1).mul_(repeats.ge_(FEWEST_REPEATS))
        alike.mul_((t.nonzero / e.chain).clamp_max_(1))
        two_walks = t.scale * (2 * factor * math.sqrt(t.n))
        repeated.clamp_min_(alike.mul_(torch.maximum(reach, two_walks)))

    repeating = repeated.mul_(e.repeating)
    if e.bias or e.aligned_bias:
        cut = (agreement * e.aligned_bias).add_(e.bias).mul_(total)
        bias = cut.add_(repeating.sub_(cut).sub(deviation, alpha=0.5).clamp_min_(0))
    else:
        bias = repeating.sub(deviation, alpha=0.5).clamp_min_(0)
    deviation.clamp_min_(repeating).add_(e.absolute)
    if e.stall_agreement < 1:
        most = agreement if t.climb is None else agreement.clamp_min_(t.climb)
        deviation.addcmul_(most.gt_(e.stall_agreement), reach, value=e.stalled)

    # 1 where there is noise at all. 0 * y is NaN where y is not finite.
    is_noisy = t.scale.add(y * 0).gt_(0)
    if t.grains is not None:
        is_noisy.mul_(t.grains > e.most_grains)
    return deviation.mul_(is_noisy), bias.mul_(is_noisy).copysign_(y)


def sum_error(e: _c.Noise, terms: Terms, y: Tensor, is_mean: bool) -> tuple[Tensor, Tensor | None]:
    """Each output's deviation, and its bias unless all are 0, in y's shape.

    y has the terms' outputs in their order. A rerun adds noise of those deviations, and takes off
    the biases times one number for them all that is uniform from 0 to 2.
    """
    factor = 1 / max(terms.n, 1) if is_mean else 1
    flat, results, size = terms.map(torch.flatten), y.flatten(), _piece_size(y)
    if len(results) <= size:
        deviations, biases = _sum_noise(e, flat, results, factor)
        return deviations.view(y.shape), biases.view(y.shape) if biases.any() else None
    deviations, kept = torch.empty_like(results), None
    for start in range(0, len(results), size):
        part = slice(start, start + size)
        piece = flat.map(itemgetter(part))
        deviations[part], biases = _sum_noise(e, piece, results[part], factor)
        if biases.any():
            kept = torch.zeros_like(results) if kept is None else kept
            kept[part] = biases
    return deviations.view(y.shape), None if kept is None else kept.view(y.shape)
