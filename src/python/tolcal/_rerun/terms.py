"""The terms of each kind of sum, on the tensors' own device.

This restates src/lib/noise/products.c, where each constant has its origin. tests/vectors holds the
two together, value for value.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .term_lines import (
    FINEST_GRAIN,
    Lines,
    Repeats,
    find_climb,
    find_grain,
    find_repeats,
    in_grains,
    scale_from_sums,
    sums_of_sizes,
    working_type,
)

FEWEST_REPEATS = 1e-3
DOMINANT_SHARE = 0.125
THIN_EXTENT = 16
F32_GRAINS = 2.0**24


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


# `exact` says that no rerun changes the operands, and that the result is not scaled by what may be
# no power of two, which a kernel might do to the terms instead. Only then can a sum be exact.
# The search for exact sums gives up past `most_grains`, which need be larger only for a sum in f64.


def terms_of_rows(x: Tensor, exact: bool = False, most_grains: float = F32_GRAINS) -> Terms:
    """For sums over the last axis."""
    n, shape = x.shape[-1], x.shape[:-1]
    lines = Lines(x.reshape(math.prod(shape), n), working_type(x))
    magnitudes, squares = sums = lines.map(sums_of_sizes)
    terms = Terms(n, scale_from_sums(magnitudes, squares, n), magnitudes)
    if x.numel():
        terms = replace(terms, climb=find_climb(lines, sums))
        if r := find_repeats(lines, FEWEST_REPEATS):
            terms = replace(terms, repeats=r.signed, unsigned_repeats=r.unsigned, nonzero=r.nonzero)
        if exact and (found := find_grain(lines, FINEST_GRAIN, most_grains)):
            terms = replace(terms, grains=in_grains(magnitudes, found[0]))
    return terms.map(lambda each: each.view(shape))


def _weighted_sums(lines: Lines, weights: Tensor, squared: Tensor) -> Sequence[Tensor]:
    """The lines' magnitudes times some columns of weights, and their squares times others."""

    def measure(x: Tensor) -> tuple[Tensor, Tensor]:
        sizes = x.abs()
        return sizes @ weights, sizes.square_() @ squared

    return lines.map(measure)


def _channel_squares(lines: Lines) -> Tensor:
    """As shares of the largest, in a column."""
    first, *others = (part for (part,) in lines.each(lambda x: (x.square().sum(-2),)))
    squares = sum(others, first).unsqueeze(-1)
    return squares.div_(squares.amax(-2, keepdim=True)).nan_to_num_(0, 0, 0)


def _estimate_sizes(rows: Lines, columns: Lines) -> tuple[Tensor, Tensor]:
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


def _product_of_lines(rows: Lines, columns: Lines, exact: bool, most_grains: float) -> Terms:
    """The terms have a pattern only if both factors do. So the columns, which are the larger
    operand, are searched only for what would matter beside the rows."""
    n = rows.n
    if min(n, rows.values.shape[-2], columns.values.shape[-2]) <= THIN_EXTENT:
        weights = torch.cat([x for (x,) in rows.each(lambda x: (x.abs(),))], -2).mT
        # A value that is not finite spoils only outputs that are not finite either.
        as_they_are = Lines(columns.values, columns.dtype, is_cleaned=False)
        magnitudes, squares = _weighted_sums(as_they_are, weights, weights.square())
        magnitudes, squares = magnitudes.mT.nan_to_num(0, 0, 0), squares.mT
        terms = Terms(n, scale_from_sums(magnitudes, squares, n), magnitudes)
    else:
        terms = Terms(n, *_estimate_sizes(rows, columns))

    if (climb := find_climb(rows)) is not None and (other := find_climb(columns)) is not None:
        terms = replace(terms, climb=climb * other.mT)
    left = find_repeats(rows, FEWEST_REPEATS)
    if left and (right := find_repeats(columns, FEWEST_REPEATS / left.most)):
        terms = replace(
            terms,
            repeats=left.signed * right.signed.mT,
            unsigned_repeats=left.unsigned * right.unsigned.mT,
            nonzero=torch.minimum(left.nonzero, right.nonzero.mT),
        )
    if exact and (found := find_grain(rows, FINEST_GRAIN, most_grains)):
        grain, norm = found
        fewest = max(float((norm / grain).min()), 1)
        if found := find_grain(columns, FINEST_GRAIN / float(grain.max()), most_grains / fewest):
            grain = grain.where(grain >= FINEST_GRAIN, 0) * found[0].mT
            terms = replace(terms, grains=in_grains(norm * found[1].mT, grain))
    return terms


def terms_of_product(
    a: Tensor, b: Tensor, exact: bool = False, most_grains: float = F32_GRAINS
) -> Terms:
    """For a @ b, each with two axes or more. One may be of any narrower type: it is never widened
    whole."""
    dtype = working_type(a, b)
    if not a.numel() or not b.numel():
        shape = (*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
        zeros = a.new_zeros(shape, dtype=dtype)
        return Terms(a.shape[-1], zeros, zeros)
    rows, columns = Lines(a, dtype), Lines(b.mT, dtype)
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
    terms = Terms(n, scale_from_sums(magnitudes, squares, n), magnitudes)
    if not operands or not all(x.numel() for x in operands):
        return terms
    lines = [Lines(x.reshape(1, -1), magnitudes.dtype) for x in sorted(operands, key=torch.numel)]
    if len(lines) == 1:
        terms = replace(terms, climb=find_climb(lines[0]))

    found: list[Repeats] = []
    for each in lines:
        repeats = find_repeats(each, FEWEST_REPEATS / math.prod(r.most for r in found))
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

    searches = (find_grain(each, FINEST_GRAIN, math.inf) for each in lines if exact)
    grains = [grain for grain, _ in filter(None, searches)]
    if len(grains) == len(lines):
        terms = replace(terms, grains=in_grains(magnitudes, torch.stack(grains).prod()))
    return terms.map(lambda each: each if each.shape == magnitudes.shape else _fill(each, terms))


def _fill(value: Tensor, terms: Terms) -> Tensor:
    return value.reshape(()).expand(terms.magnitude.shape)
