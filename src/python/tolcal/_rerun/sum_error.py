"""The error of a sum, from its terms.

This restates src/lib/noise/sum.c, where each constant has its origin. tests/vectors holds the two
together, value for value.
"""

import math
from operator import itemgetter

import torch
from torch import Tensor

from .._binding import c
from .term_lines import ALIKE_BITS, piece_size
from .terms import FEWEST_REPEATS, Terms

DEVIATIONS_IN_BOUND = 4


def _sum_noise(e: c.Noise, t: Terms, y: Tensor, factor: float) -> tuple[Tensor, Tensor]:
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


def sum_error(e: c.Noise, terms: Terms, y: Tensor, is_mean: bool) -> tuple[Tensor, Tensor | None]:
    """Each output's deviation, and its bias unless all are 0, in y's shape.

    y has the terms' outputs in their order. A rerun adds noise of those deviations, and takes off
    the biases times one number for them all that is uniform from 0 to 2.
    """
    factor = 1 / max(terms.n, 1) if is_mean else 1
    flat, results, size = terms.map(torch.flatten), y.flatten(), piece_size(y)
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
