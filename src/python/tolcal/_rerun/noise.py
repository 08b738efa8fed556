"""Random errors for a batch of reruns, made on the tensors' own device.

The library says how large they are. The functions restate src/lib/noise, which gives the reasons,
and tests/vectors holds the two together.
"""

import math
import random
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from .._binding import c
from .formats import binade, spacing

UNIFORM_TO_DEVIATIONS = math.sqrt(12)
ALL_BUT_EXACT = 1e-3  # of a step
FEW_BITS_GRID = 16
MOST_IN_A_BATCH = 8
MOST_RERUNS = 16
DRAWS = 1 << 13


def rounding_error(x: Tensor, step: Tensor, phase: Tensor, kept_within: Tensor | float) -> Tensor:
    """Most of the work does not depend on the phase, so reruns that have one x share it."""
    steps = x / step
    real = steps.round().sub_(steps).nan_to_num_(0, 0, 0)
    # Each mask is 1 or 0 in floats, which a CPU handles several times faster than `where`.
    is_real = (real.abs() - kept_within).lt_(0)
    torch.maximum(is_real, steps.abs_().lt_(0.5), out=is_real)
    has_few_bits = real.mul(FEW_BITS_GRID).frac_().eq_(0)
    step = step.nan_to_num(0, 0, 0)
    real_step = is_real.mul_(step)
    other_step = step - real_step
    signed_step = other_step * has_few_bits
    shifted = phase - real
    shifted = shifted.round().sub_(shifted)
    errors = torch.addcmul(real_step.mul_(real), shifted, other_step.sub_(signed_step))
    return errors.addcmul_(signed_step.mul_(real), phase.sign())


def addition_error(
    dtype: torch.dtype, term: Tensor, highest: Tensor, phase: Tensor, alike: bool
) -> Tensor:
    step = spacing(torch.maximum(highest, term.abs()), dtype)
    if dtype == torch.float64:
        return step * phase * 2
    return rounding_error(term, step, phase, 0) if alike else step * phase


def function_deviation(e: c.Noise, x: Tensor, y: Tensor) -> Tensor:
    size = y.abs()
    deviation: Tensor = (size * e.per_argument_relative).add_(e.per_argument).mul_(x.abs())
    deviation.add_(size, alpha=e.relative).add_(e.absolute).nan_to_num_(0, 0, 0)
    return deviation if e.systematic else deviation.mul_(size.ne_(0))


def is_exact_result(e: c.Noise, function: str, x: Tensor, other: Tensor, y: Tensor) -> Tensor:
    fits_f32 = (y.float() == y) & (x.float() == x) & (other.float() == other)
    if function != "div":
        return fits_f32 & (not e.systematic)
    by_reciprocal = (x.float() * (1 / other.float()) == y) & (not e.systematic)
    return fits_f32 & ((binade(other) == other.abs()) | by_reciprocal)


def _piece_size(device: torch.device) -> int:
    """Of each rerun. A CPU works on what fits its cache."""
    return 1 << (14 if device.type == "cpu" else 20)


@cache
def _uniforms(device: torch.device, dtype: torch.dtype) -> Tensor:
    """Drawing is slower than all the arithmetic, so reruns take stretches of one table. Its mean is
    0, or a long sum of its values would drift."""
    generator = torch.Generator().manual_seed(0)
    size = MOST_IN_A_BATCH * _piece_size(device) + (1 << 20)
    with torch.inference_mode(False):
        table = torch.rand(size, generator=generator, dtype=torch.float64, device="cpu")
        return table.sub_(table.mean()).to(device, dtype)


@cache
def _strata(device: torch.device, dtype: torch.dtype) -> Tensor:
    """For each of many draws, a column with one value for each rerun.

    Where one number sets the error of a whole tensor, four reruns of a kind may all draw a small
    one. So they take one each from the four quarters of the range, in a random order.
    """
    generator = torch.Generator().manual_seed(1)
    with torch.inference_mode(False):
        shape = 2, DRAWS, MOST_RERUNS // 8, 4, 2  # the last is the kind
        order, within = torch.rand(shape, generator=generator, dtype=torch.float64, device="cpu")
        quarters: Tensor = order.argsort(2)
        return quarters.add(within).div(4).sub(0.5).view(DRAWS, -1, 1).to(device, dtype)


class Noise:
    """The reruns come in pairs, and the second of each pair rounds equal values alike.

    Each method takes values with a first axis for the rerun, or of extent 1 if all have the same.
    It gives a new, contiguous tensor that has them all.
    """

    def __init__(self, first_seed: int, count: int) -> None:
        assert first_seed % 2 == 1 and count % 2 == 0 and count <= MOST_IN_A_BATCH
        self.first_seed, self.count = first_seed, count
        self.random = random.Random(first_seed)
        self.step = 0  # its number, so that all slices of a step draw the same shared phases
        self._kinds: dict[tuple[torch.device, torch.dtype], Tensor] = {}

    def _for_each_element(self, like: Tensor) -> Tensor:
        """Uniform from -1/2 to 1/2."""
        table, apart = _uniforms(like.device, like.dtype), _piece_size(like.device)
        return table.as_strided(
            (self.count, like.shape[1]), (apart, 1), self.random.getrandbits(20)
        )

    def for_each_rerun(self, like: Tensor, purpose: int) -> Tensor:
        first, draw = self.first_seed - 1, (4 * self.step + purpose) % DRAWS
        return _strata(like.device, like.dtype)[draw, first : first + self.count]

    def is_shared(self, like: Tensor) -> Tensor:
        """A column of 0 and 1."""
        key = like.device, like.dtype
        if key not in self._kinds:
            self._kinds[key] = like.new_tensor([[0], [1]] * (self.count // 2))
        return self._kinds[key]

    def _phases(self, like: Tensor, purpose: int) -> Tensor:
        shared = self.for_each_rerun(like, purpose)
        return torch.lerp(self._for_each_element(like), shared, self.is_shared(like))

    def _in_pieces(self, change: Callable[..., Tensor], y: Tensor, *others: Tensor) -> Tensor:
        shape, size = (self.count, *y.shape[1:]), _piece_size(y.device)
        flat = [x.reshape(len(x), math.prod(shape[1:])) for x in (y, *others)]
        if flat[0].shape[1] <= size:
            return change(*flat).reshape(shape)
        result = y.new_empty(self.count, flat[0].shape[1])
        for piece, *parts in zip(*(x.split(size, 1) for x in (result, *flat)), strict=True):
            piece.copy_(change(*parts))
        return result.view(shape)

    def by_kind(self, unshared: Tensor, shared: Tensor) -> Tensor:
        both = unshared.expand(self.count, *unshared.shape[1:]).clone()
        both[1::2] = shared.expand_as(both)[1::2]
        return both

    def added(self, y: Tensor, deviations: Tensor, is_systematic: bool = False) -> Tensor:
        def change(part: Tensor, deviation: Tensor) -> Tensor:
            uniform = self._phases(part, 1) if is_systematic else self._for_each_element(part)
            return torch.addcmul(part, deviation, uniform, value=UNIFORM_TO_DEVIATIONS)

        return self._in_pieces(change, y, deviations)

    def less_biases(self, y: Tensor, biases: Tensor) -> Tensor:
        """From 0 to 2 times them, since a kernel may cut less than its unit does."""
        shares = self.for_each_rerun(y, 2) * 2 + 1
        return self._in_pieces(lambda part, bias: part.addcmul(bias, shares, value=-1), y, biases)

    def scaled(self, y: Tensor, relative: float) -> Tensor:
        def change(part: Tensor) -> Tensor:
            factors = self._for_each_element(part).mul(relative * UNIFORM_TO_DEVIATIONS)
            return factors.mul_(part).nan_to_num_(0, 0, 0).add_(part)

        return self._in_pieces(change, y)

    def addition_errors(self, terms: Tensor, highest: Tensor, dtype: torch.dtype) -> Tensor:
        def change(term: Tensor, high: Tensor) -> Tensor:
            own, shared = self._for_each_element(term), self.for_each_rerun(term, 3)
            return self.by_kind(
                addition_error(dtype, term, high, own, alike=False),
                addition_error(dtype, term, high, shared, alike=True),
            ).nan_to_num_(0, 0, 0)

        return self._in_pieces(change, terms, highest)

    def rounded(self, y: Tensor, dtype: torch.dtype, may_be_scaled: bool = False) -> Tensor:
        """A value that a kernel may have scaled first is not exact just because it is here."""
        kept_within = self.is_shared(y) * ALL_BUT_EXACT

        def on_shifted_grids(x: Tensor) -> Tensor:
            return rounding_error(x, spacing(x, dtype), self._phases(x, 0), kept_within).add_(x)

        def after_any_scale(x: Tensor) -> Tensor:
            own, alike = (x, x) if len(x) == 1 else (x[0::2], x[1::2])
            step = spacing(own, dtype)
            reach = torch.minimum(step, own.abs().mul_(2)).nan_to_num_(0, 0, 0)
            both = x.new_empty(self.count, x.shape[1])
            torch.addcmul(own, reach, self._for_each_element(x)[0::2], out=both[0::2])
            step = step if len(x) == 1 else spacing(alike, dtype)
            shared = rounding_error(alike, step, self.for_each_rerun(x, 0)[1::2], ALL_BUT_EXACT)
            torch.add(shared, alike, out=both[1::2])
            return both

        return self._in_pieces(after_any_scale if may_be_scaled else on_shifted_grids, y)

    def rounded_roughly(self, y: Tensor, dtype: torch.dtype) -> Tensor:
        """Errors of a rounding's size, at a quarter of the cost. Zeros stay."""

        def change(x: Tensor) -> Tensor:
            step = spacing(x, dtype).mul_(x.sign()).nan_to_num_(0, 0, 0)
            return torch.addcmul(x, step, self._for_each_element(x))

        return self._in_pieces(change, y)
