"""Models of launch checks and loads, then the elementwise, gather and scatter kernels."""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from blind.base import BF16, F16, F32, Case, build, randn
from torch import Tensor
from torch.nn import functional


def require(condition: bool) -> None:
    """Refuse a launch, as a kernel's host wrapper does."""
    if not condition:
        raise ValueError("the kernel does not support these inputs")


def require_floats(rank: int, *tensors: Tensor) -> None:
    """Accept only non-empty floating-point tensors of one rank and one type."""
    for x in tensors:
        require(x.dim() == rank and x.numel() > 0)
        require(x.is_floating_point() and x.dtype == tensors[0].dtype)


def wide(x: Tensor) -> Tensor:
    """Convert to f32, unless the type is wider already."""
    return x if x.dtype == torch.float64 else x.to(F32)


def cdiv(n: int, block: int) -> int:
    """Count the blocks that cover `n` elements."""
    return -(-n // block)


def pad_lanes(x: Tensor, other: float) -> Tensor:
    """Load rows into a power-of-two block, with `other` in the masked lanes."""
    n = x.shape[-1]
    return torch.nn.functional.pad(x, (0, (1 << (n - 1).bit_length()) - n), value=other)


def as_packed(x: Tensor, count: int | None = None) -> Tensor:
    """Read on from the data pointer, ignoring strides. Memory past the buffer reads as zero.

    The result has the shape of `x`, or is flat when `count` is given.
    """
    wanted = x.numel() if count is None else count
    stored = x.untyped_storage().nbytes() // x.element_size() - int(x.storage_offset())
    flat = x.as_strided((min(wanted, stored),), (1,))
    flat = torch.cat([flat, x.new_zeros(wanted - flat.numel())])
    return flat.view(x.shape) if count is None else flat


def add() -> Case:
    """Addition over a flat grid with blocks of 1024."""

    def reference(x: Tensor, y: Tensor) -> Tensor:
        return x + y

    def kernel(name: str, x: Tensor, y: Tensor) -> Tensor:
        require(x.dtype == y.dtype)
        left, right = torch.broadcast_tensors(x, y)
        n = left.numel()
        # Exposed by a y that broadcasts, such as a single row.
        other = as_packed(y.contiguous(), n) if name == "no_broadcast" else right.flatten()
        # Exposed by an element count that is not a multiple of 1024.
        end = 1024 * (n // 1024 if name == "grid_rounds_down" else cdiv(n, 1024))
        out = x.new_zeros(n)
        out[:end] = left.flatten()[:end] + other[:end]
        return out.view(left.shape)

    inputs = (randn(F32, 64, 128), randn(F32, 64, 128))
    return build(reference, kernel, inputs, "flat", "no_broadcast grid_rounds_down")


def gelu() -> Case:
    """The tanh form of GELU, with eight halves to a vector load."""

    def reference(x: Tensor) -> Tensor:
        return functional.gelu(wide(x), approximate="tanh").to(x.dtype)

    def kernel(name: str, x: Tensor) -> Tensor:
        require(x.is_floating_point())
        h = wide(x).flatten()
        u = math.sqrt(2 / math.pi) * (h + 0.044715 * h * h * h)
        # Exposed by an input above 10.1, where exp overflows and the ratio is inf / inf.
        t = ((2 * u).exp() - 1) / ((2 * u).exp() + 1) if name == "tanh_from_exp" else u.tanh()
        out = 0.5 * h * (1 + t)
        if name == "no_scalar_tail":
            # Exposed by an element count that is not a multiple of 8.
            out[len(h) // 8 * 8 :] = 0.0
        return out.view(x.shape).to(x.dtype)

    inputs = (randn(F16, 20, 300),)
    return build(reference, kernel, inputs, "vectorised", "tanh_from_exp no_scalar_tail")


def swiglu() -> Case:
    """SiLU of a gate times a second projection, over a capped grid."""

    def reference(gate: Tensor, up: Tensor) -> Tensor:
        return (functional.silu(wide(gate)) * wide(up)).to(gate.dtype)

    def kernel(name: str, gate: Tensor, up: Tensor) -> Tensor:
        require_floats(gate.dim(), gate, up)
        require(gate.shape == up.shape)
        if name == "assumes_contiguous":
            # Exposed by gate and up that are the two chunks of one projection.
            gate, up = as_packed(gate), as_packed(up)
        g = wide(gate).flatten()
        out = g / (1 + (-g).exp()) * wide(up).flatten()
        if name == "no_grid_stride_loop":
            # Exposed by more than 262144 elements: 1024 blocks of 256 threads.
            out[1024 * 256 :] = 0.0
        return out.view(gate.shape).to(gate.dtype)

    inputs = (randn(BF16, 2, 16, 256), randn(BF16, 2, 16, 256))
    return build(reference, kernel, inputs, "flat", "assumes_contiguous no_grid_stride_loop")


def softplus() -> Case:
    """Softplus, as used for the step size of a state-space model."""

    def reference(x: Tensor) -> Tensor:
        return functional.softplus(x)

    def kernel(name: str, x: Tensor) -> Tensor:
        require(x.is_floating_point())
        h = wide(x)
        out = h.exp().log1p()
        # Exposed by an input above 89.
        return (out if name == "no_threshold" else h.where(h > 20, out)).to(x.dtype)

    return build(reference, kernel, (randn(F32, 1000),), "threshold", "no_threshold")


def rotary() -> Case:
    """Rotary embedding of (tokens, heads, dim) at the given positions."""

    def frequencies(dim: int) -> Tensor:
        return torch.pow(10000.0, -torch.arange(0, dim, 2, dtype=torch.float64) / dim)

    def reference(x: Tensor, positions: Tensor) -> Tensor:
        angle = (positions[:, None, None] * frequencies(x.shape[-1])).repeat(1, 1, 2)
        low, high = x.double().chunk(2, -1)
        return (x.double() * angle.cos() + torch.cat([-high, low], -1) * angle.sin()).to(x.dtype)

    def kernel(name: str, x: Tensor, positions: Tensor) -> Tensor:
        require_floats(3, x)
        require(x.shape[2] % 2 == 0 and positions.shape == x.shape[:1])
        if name == "position_is_program_id":
            # Exposed by positions that are not 0, 1, 2, ..., as in decoding or packed sequences.
            positions = torch.arange(len(x))
        if name == "position_in_input_type":
            # Exposed by positions above 256, which bf16 cannot all hold.
            positions = positions.to(x.dtype)
        angle = positions.double()[:, None, None] * frequencies(x.shape[2])
        low, high = wide(x).chunk(2, 2)
        cos, sin = angle.cos().to(low.dtype), angle.sin().to(low.dtype)
        return torch.cat([low * cos - high * sin, high * cos + low * sin], 2).to(x.dtype)

    inputs = (randn(BF16, 32, 4, 64), torch.arange(32))
    bad = "position_is_program_id position_in_input_type"
    return build(reference, kernel, inputs, "table", bad)


def index_add() -> Case:
    """Add rows of an update into the chosen rows of a table."""

    def reference(table: Tensor, index: Tensor, update: Tensor) -> Tensor:
        return wide(table).index_add(0, index, wide(update)).to(table.dtype)

    def kernel(name: str, table: Tensor, index: Tensor, update: Tensor) -> Tensor:
        require_floats(2, table, update)
        require(index.shape == update.shape[:1] and table.shape[1] == update.shape[1])
        before = wide(table)
        out = before.clone()
        for i, row in enumerate(index.tolist()):
            # Exposed by a repeated index: both programs read the old row, and one write is lost.
            out[row] = (before if name == "not_atomic" else out)[row] + wide(update[i])
        return out.to(table.dtype)

    inputs = (randn(F32, 100, 32), torch.randperm(100)[:24], randn(F32, 24, 32))
    return build(reference, kernel, inputs, "atomic", "not_atomic")


def segment_mean() -> Case:
    """The mean of each run of rows between offsets. An empty run gives zero."""

    def reference(x: Tensor, offsets: Tensor) -> Tensor:
        sizes = offsets.diff()
        require(int(offsets[0]) == 0 and int(offsets[-1]) == len(x))
        owner = torch.arange(len(sizes)).repeat_interleave(sizes)
        sums = wide(x).new_zeros(len(sizes), x.shape[1]).index_add(0, owner, wide(x))
        return (sums / sizes.clamp_min(1)[:, None]).to(x.dtype)

    def kernel(name: str, x: Tensor, offsets: Tensor) -> Tensor:
        require_floats(2, x)
        means = []
        for start, end in pairwise(offsets.tolist()):
            # Exposed by an empty segment: two equal offsets.
            count = end - start if name == "empty_segment" else max(end - start, 1)
            means.append(wide(x[start:end]).sum(0) / count)
        return torch.stack(means).to(x.dtype)

    inputs = (randn(F16, 96, 64), torch.tensor([0, 10, 32, 37, 70, 96]))
    return build(reference, kernel, inputs, "per_segment", "empty_segment")


def max_pool() -> Case:
    """Max pooling with a window and a stride of two."""

    def reference(x: Tensor) -> Tensor:
        return functional.max_pool2d(x, 2)

    def kernel(name: str, x: Tensor) -> Tensor:
        require_floats(4, x)
        batch, channels, h, w = x.shape
        require(h >= 2 and w >= 2)
        # Exposed by an odd width: the row pitch is rebuilt from the output's width.
        pitch = w // 2 * 2 if name == "pitch_from_output" else w
        planes = x.reshape(batch, channels, h * w)
        corner = 2 * pitch * torch.arange(h // 2)[:, None] + 2 * torch.arange(w // 2)
        return torch.stack([planes[:, :, corner + d] for d in (0, 1, pitch, pitch + 1)]).amax(0)

    return build(reference, kernel, (randn(BF16, 2, 3, 32, 32),), "window", "pitch_from_output")


CASES: list[Callable[[], Case]] = [
    add,
    gelu,
    swiglu,
    softplus,
    rotary,
    index_add,
    segment_mean,
    max_pool,
]
