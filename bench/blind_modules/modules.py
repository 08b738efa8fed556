"""Cases whose weights are held by a module and are not inputs."""

from collections.abc import Callable
from copy import deepcopy
from typing import TypeVar

import torch
from blind.base import BF16, F16, F32, Case, build, dot, randn
from torch import Tensor, nn
from torch.nn import functional as fn

M = TypeVar("M", bound=nn.Module)


def frozen(model: M) -> M:
    """Set up for inference, with norm parameters moved off their defaults."""
    model.eval().requires_grad_(False)
    for layer in model.modules():
        if isinstance(layer, nn.LayerNorm | nn.GroupNorm | nn.BatchNorm2d | nn.RMSNorm):
            for parameter in layer.parameters():
                parameter.add_(0.2 * torch.randn_like(parameter))
    return model


def linear(x: Tensor, layer: nn.Linear, dtype: torch.dtype) -> Tensor:
    """Apply a layer stored in `dtype` and return the f32 accumulator."""
    y = dot(x, layer.weight.T, dtype)
    return y if layer.bias is None else y + layer.bias.to(dtype).float()


def heads(x: Tensor, count: int) -> Tensor:
    """Reshape (tokens, width) to (heads, tokens, head width)."""
    return x.reshape(len(x), count, -1).transpose(0, 1)


def merge(x: Tensor) -> Tensor:
    """Undo `heads`."""
    return x.transpose(0, 1).flatten(1)


class GatedMlp(nn.Module):
    """SwiGLU feed-forward layer."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, hidden, bias=False)
        self.up = nn.Linear(width, hidden, bias=False)
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.down(fn.silu(self.gate(x)) * self.up(x))
        return y


def gated_mlp_bf16() -> Case:
    """SwiGLU with a hidden width that leaves a tail tile."""
    model = frozen(GatedMlp(96, 258))
    half = deepcopy(model).to(BF16)

    def kernel(name: str, x: Tensor) -> Tensor:
        if name == "bf16_copy":
            y: Tensor = half(x)
            return y
        gate, up = linear(x, model.gate, BF16), linear(x, model.up, BF16)
        hidden = (fn.gelu(gate) if name == "gelu_gate" else fn.silu(gate)) * up
        if name == "tail_dropped":
            hidden[:, 256:] = 0
        return linear(hidden, model.down, BF16).to(BF16)

    inputs = (randn(BF16, 40, 96),)
    good, bad = "bf16_copy fused_gate", "gelu_gate tail_dropped"
    return build(lambda x: model(x.float()), kernel, inputs, good, bad)


class Attention(nn.Module):
    """Self-attention with four heads and separate projections."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.q, self.k, self.v, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (heads(layer(x), 4) for layer in (self.q, self.k, self.v))
        y: Tensor = self.out(merge((q @ k.mT * q.shape[-1] ** -0.5).softmax(-1) @ v))
        return y


def fused_qkv_f16() -> Case:
    """Attention with the three projections in one matrix."""
    model = frozen(Attention(64))
    half = deepcopy(model).to(F16)
    weight = torch.cat([half.q.weight, half.k.weight, half.v.weight])
    bias = torch.cat([half.q.bias, half.k.bias, half.v.bias])

    def kernel(name: str, x: Tensor) -> Tensor:
        if name == "f16_copy":
            y: Tensor = half(x)
            return y
        b = bias.float()
        if name == "q_bias_missed":
            b[:64] = 0
        q, k, v = (heads(t, 4) for t in (dot(x, weight.T) + b).to(F16).chunk(3, -1))
        if name == "padded_key_unmasked":
            k, v = fn.pad(k, (0, 0, 0, 1)), fn.pad(v, (0, 0, 0, 1))
        scores = dot(q, k.mT) * 0.25
        p = (scores - scores.amax(-1, keepdim=True)).exp()
        return linear(merge(dot(p, v, F16) / p.sum(-1, keepdim=True)), half.out, F16).to(F16)

    inputs = (randn(F16, 63, 64),)
    good, bad = "f16_copy fused_qkv", "q_bias_missed padded_key_unmasked"
    return build(lambda x: model(x.float()), kernel, inputs, good, bad)


def folded_batch_norm_f32() -> Case:
    """Convolution, batch norm and ReLU, with the norm folded away."""
    conv, norm = nn.Conv2d(8, 16, 3, padding=1), nn.BatchNorm2d(16)
    model = frozen(nn.Sequential(conv, norm, nn.ReLU()))
    mean, var = 0.3 * torch.randn(16), 0.2 + torch.rand(16)
    norm.running_mean, norm.running_var = mean, var

    def kernel(name: str, x: Tensor) -> Tensor:
        assert conv.bias is not None
        std = var.sqrt() + norm.eps if name == "eps_outside_root" else (var + norm.eps).sqrt()
        scale = norm.weight / std
        bias = conv.bias if name == "conv_bias_unscaled" else conv.bias * scale
        bias = bias + norm.bias - mean * scale
        if name == "im2col_epilogue":
            y = conv.weight.flatten(1) @ fn.unfold(x, 3, padding=1)
            return torch.unflatten((y * scale[:, None] + bias[:, None]).relu(), -1, x.shape[2:])
        return fn.conv2d(x, conv.weight * scale[:, None, None, None], bias, padding=1).relu()

    good, bad = "folded im2col_epilogue", "eps_outside_root conv_bias_unscaled"
    return build(model, kernel, (randn(F32, 2, 8, 14, 14),), good, bad)


class Block(nn.Module):
    """Pre-norm transformer block."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = Attention(width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(self.norm1(x))
        y: Tensor = x + self.down(fn.gelu(self.up(self.norm2(x))))
        return y


def transformer_block_bf16() -> Case:
    """A block whose fused form keeps the residual in f32."""
    model = frozen(Block(64))
    half = deepcopy(model).to(BF16)
    rounded = deepcopy(half).float()

    def kernel(name: str, x: Tensor) -> Tensor:
        if name == "bf16_copy":
            y: Tensor = half(x)
            return y
        mid: Tensor = x.float() + half.attention(rounded.norm1(x.float()).to(BF16))
        normed = rounded.norm2(x.float() if name == "norm_reads_stale_residual" else mid)
        out = mid + linear(fn.gelu(linear(normed, half.up, BF16)), half.down, BF16)
        if name == "down_bias_added_per_split":
            out = out + half.down.bias
        return out.to(BF16)

    good, bad = "bf16_copy f32_residual", "norm_reads_stale_residual down_bias_added_per_split"
    return build(lambda x: model(x.float()), kernel, (randn(BF16, 32, 64),), good, bad)


class RotaryProjection(nn.Module):
    """A projection to two heads, then rotate-half RoPE."""

    def __init__(self) -> None:
        super().__init__()
        self.proj = nn.Linear(64, 64, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        a, b = heads(self.proj(x), 2).chunk(2, -1)
        frequency = 1 / 10000 ** (torch.arange(0, 32, 2, dtype=x.dtype) / 32)
        angle = torch.arange(len(x), dtype=x.dtype)[:, None] * frequency
        cos, sin = angle.cos(), angle.sin()
        return merge(torch.cat([a * cos - b * sin, b * cos + a * sin], -1))


def rope_projection_f16() -> Case:
    """RoPE with the angles computed inside, in f32."""
    model = frozen(RotaryProjection())

    def kernel(name: str, x: Tensor) -> Tensor:
        a, b = heads(linear(x, model.proj, F16), 2).chunk(2, -1)
        position = torch.arange(len(x), dtype=F32)
        if name == "last_position_clamped":
            position = position.clamp(max=len(x) - 2)
        width = 31 if name == "exponent_over_d_minus_1" else 32
        frequency = (-torch.arange(0, 32, 2) / width * torch.tensor(1e4).log2()).exp2()
        angle = position[:, None] * frequency
        cos, sin = angle.cos(), angle.sin()
        if name == "f16_tables":
            a, b, cos, sin = (t.to(F16) for t in (a, b, cos, sin))
        return merge(torch.cat([a * cos - b * sin, b * cos + a * sin], -1)).to(F16)

    good, bad = "f16_tables fused_epilogue", "last_position_clamped exponent_over_d_minus_1"
    return build(lambda x: model(x.float()), kernel, (randn(F16, 160, 64),), good, bad)


def embedding_norm_f32() -> Case:
    """Token and position embeddings, then a layer norm. The only input is integer."""
    tokens, positions = nn.Embedding(300, 96), nn.Embedding(48, 96)
    norm = nn.LayerNorm(96, eps=1e-12)
    frozen(nn.ModuleList([tokens, positions, norm]))
    tokens.weight.mul_(0.05)
    positions.weight.mul_(0.02)

    def reference(ids: Tensor) -> Tensor:
        y: Tensor = norm(tokens(ids) + positions(torch.arange(ids.shape[1])))
        return y

    def kernel(name: str, ids: Tensor) -> Tensor:
        x = tokens.weight[ids] + positions.weight[: ids.shape[1]]
        mean = x.mean(-1, keepdim=True)
        if name == "one_pass":
            var = (x * x).mean(-1, keepdim=True) - mean * mean
        else:
            var = (x - mean).square().sum(-1, keepdim=True) / (95 if name == "unbiased" else 96)
        eps = 1e-6 if name == "eps_1e-6" else norm.eps
        return (x - mean) * ((var + eps).rsqrt() * norm.weight) + norm.bias

    inputs = (torch.randint(300, (3, 40)),)
    return build(reference, kernel, inputs, "one_pass two_pass", "unbiased eps_1e-6")


def gru_f32() -> Case:
    """A GRU over a sequence."""
    model = frozen(nn.GRU(24, 48))
    w_in, w_state, b_in, b_state = model.parameters()

    def kernel(name: str, x: Tensor) -> Tensor:
        def sigmoid(t: Tensor) -> Tensor:
            return 0.5 + 0.5 * (0.5 * t).tanh() if name == "sigmoid_by_tanh" else t.sigmoid()

        h = torch.zeros(x.shape[1], 48)
        states: list[Tensor] = []
        for step, gates in enumerate(x @ w_in.T + b_in):
            if name == "stale_state_at_chunk" and step == 16:
                h = states[-2]
            xr, xz, xn = gates.chunk(3, -1)
            hr, hz, hn = (h @ w_state.T + b_state).chunk(3, -1)
            r, z = sigmoid(xr + hr), sigmoid(xz + hz)
            if name == "bias_outside_reset":
                xn, hn = xn + b_state[96:], hn - b_state[96:]
            h = z * h + (1 - z) * (xn + r * hn).tanh()
            states.append(h)
        return torch.stack(states)

    good, bad = "hoisted_input sigmoid_by_tanh", "stale_state_at_chunk bias_outside_reset"
    return build(lambda x: model(x)[0], kernel, (randn(F32, 24, 4, 24),), good, bad)


def lstm_cell_f16() -> Case:
    """One LSTM step, with two outputs."""
    model = frozen(nn.LSTMCell(48, 64))
    half = deepcopy(model).to(F16)
    weight = torch.cat([half.weight_ih, half.weight_hh], 1)

    def reference(x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, ...]:
        return tuple(model(x.float(), (h.float(), c.float())))

    def kernel(name: str, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, ...]:
        if name == "f16_copy":
            return tuple(half(x, (h, c)))
        gates = dot(torch.cat([x, h], 1), weight.T) + half.bias_ih + half.bias_hh
        if name == "output_gate_bias_missed":
            gates[:, 192:] -= half.bias_hh[192:]
        i, f, g, o = gates.chunk(4, -1)
        cell = f.sigmoid() * c + i.sigmoid() * g.tanh()
        if name == "cell_clip_left_on":
            cell = cell.clamp(-3, 3)
        return (o.sigmoid() * cell.tanh()).to(F16), cell.to(F16)

    inputs = (randn(F16, 32, 48), randn(F16, 32, 64).tanh(), randn(F16, 32, 64, std=2.0))
    good, bad = "f16_copy one_matmul", "output_gate_bias_missed cell_clip_left_on"
    return build(reference, kernel, inputs, good, bad)


def conv_group_norm_bf16() -> Case:
    """Group norm, SiLU and a convolution, as in a diffusion U-Net."""
    norm, conv = nn.GroupNorm(4, 16), nn.Conv2d(16, 16, 3, padding=1)
    model = frozen(nn.Sequential(norm, nn.SiLU(), conv))
    half = deepcopy(model).to(BF16)
    gamma, beta, weight, bias = (p.float() for p in half.parameters())

    def kernel(name: str, x: Tensor) -> Tensor:
        if name == "bf16_copy":
            y: Tensor = half(x)
            return y
        groups = 8 if name == "group_size_for_count" else 4
        h = fn.pad(fn.silu(fn.group_norm(x.float(), groups, gamma, beta)), (1, 1, 1, 1))
        if name == "right_halo_reads_next_row":
            h[..., 1:-2, -1] = h[..., 2:-1, 1]
        return fn.conv2d(h.to(BF16).float(), weight, bias).to(BF16)

    good, bad = "bf16_copy fused_norm", "group_size_for_count right_halo_reads_next_row"
    return build(lambda x: model(x.float()), kernel, (randn(BF16, 2, 16, 16, 16),), good, bad)


def lora_f32() -> Case:
    """RMS norm, then a linear layer with a low-rank adapter."""
    norm, base = nn.RMSNorm(128, eps=1e-6), nn.Linear(128, 80)
    down, up = nn.Linear(128, 8, bias=False), nn.Linear(8, 80, bias=False)
    frozen(nn.ModuleList([norm, base, down, up]))
    up.weight.mul_(0.01)

    def reference(x: Tensor) -> Tensor:
        h = norm(x)
        y: Tensor = base(h) + 2 * up(down(h))
        return y

    def kernel(name: str, x: Tensor) -> Tensor:
        alpha = 1 if name == "adapter_scale_missed" else 2
        weight = base.weight + alpha * up.weight @ down.weight
        eps = 1e-5 if name == "eps_1e-5" else 1e-6
        scale = (x.square().mean(-1, keepdim=True) + eps).rsqrt()
        if name == "norm_folded":
            return x @ (weight * norm.weight).T * scale + base.bias
        return (x * scale * norm.weight) @ weight.T + base.bias

    good, bad = "merged norm_folded", "adapter_scale_missed eps_1e-5"
    return build(reference, kernel, (randn(F32, 36, 128, std=0.3),), good, bad)


CASES: list[Callable[[], Case]] = [
    gated_mlp_bf16,
    fused_qkv_f16,
    folded_batch_norm_f32,
    transformer_block_bf16,
    rope_projection_f16,
    embedding_norm_f32,
    gru_f32,
    lstm_cell_f16,
    conv_group_norm_bf16,
    lora_f32,
]
