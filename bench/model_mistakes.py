"""Porting mistakes to plant in pretrained models.

A model wrote these mistakes and labelled them (model-labelled) without sight of the judge.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

Edit = Callable[[Any], None]


@dataclass(frozen=True)
class Mistake:
    name: str
    path: str  # the deepest module whose own code or weights are at fault; "" is the root
    plant: Callable[[nn.Module], None]  # changes the given model in place


def _at(name: str, path: str, edit: Edit) -> Mistake:
    def plant(model: nn.Module) -> None:
        with torch.no_grad():
            edit(model.get_submodule(path))

    return Mistake(name, path, plant)


def _set(**values: object) -> Edit:
    def edit(m: Any) -> None:
        for key, value in values.items():
            getattr(m, key)  # fail if the library has renamed it
            setattr(m, key, value)

    return edit


def _method(code: Callable[..., Any], name: str = "forward") -> Edit:
    return lambda m: _set(**{name: MethodType(code, m)})(m)


def _tensor(name: str, change: Callable[[Tensor], Tensor]) -> Edit:
    """Replace a parameter or buffer with a new one, so that tied weights stay as they are."""

    def edit(m: Any) -> None:
        old = getattr(m, name)
        new = change(old.float().clone()).to(old.dtype).contiguous()
        if isinstance(old, nn.Parameter):
            new = nn.Parameter(new, requires_grad=old.requires_grad)
        setattr(m, name, new)

    return edit


def _int8(x: Tensor) -> Tensor:
    step = x.abs().max() / 127
    return (x / step).round() * step


def _quick_gelu(m: Any, x: Tensor) -> Tensor:
    return x * torch.sigmoid(1.702 * x)


def _heads(x: Tensor, size: int) -> Tensor:
    return x.reshape(*x.shape[:-1], -1, size).transpose(1, 2)


# SmolLM2


def _rope_theta(old: Tensor) -> Tensor:
    return torch.pow(10000.0, -torch.arange(len(old), device=old.device) / len(old))


def _interleave_rows(w: Tensor) -> Tensor:
    return w.reshape(-1, 2, 32, w.shape[1]).transpose(1, 2).reshape(w.shape)


def _centred_rms_norm(m: Any, x: Tensor) -> Any:
    variance = x.float().var(-1, keepdim=True, correction=0)
    centred = x.float() - x.float().mean(-1, keepdim=True)
    return m.weight * (centred * torch.rsqrt(variance + m.variance_epsilon)).to(x.dtype)


def _short_window(m: Any, *args: Any, **kwargs: Any) -> Any:
    x = args[0] if args else kwargs["hidden_states"]
    n = x.shape[1]
    mask = torch.ones(n, n, dtype=torch.bool, device=x.device).tril().triu(-11)
    return type(m).forward(m, *args, **{**kwargs, "attention_mask": mask[None, None]})


def _wide_scale(m: Any) -> None:
    m.scaling = (m.head_dim + 8) ** -0.5


def _swapped_gate(m: Any, x: Tensor) -> Any:
    gate, up = m.gate_proj(x), m.up_proj(x)
    return m.down_proj(m.act_fn(up) * gate)


def _parallel_block(m: Any, hidden_states: Tensor, **kwargs: Any) -> Any:
    attended, _ = m.self_attn(hidden_states=m.input_layernorm(hidden_states), **kwargs)
    return hidden_states + attended + m.mlp(m.post_attention_layernorm(hidden_states))


def _dropped_tail(m: Any, x: Tensor) -> Tensor:
    return functional.linear(x[..., :-32], m.weight[:, :-32], m.bias)


def _soft_cap(m: Any, *args: Any, **kwargs: Any) -> Any:
    out = type(m).forward(m, *args, **kwargs)
    if isinstance(out, tuple):
        return (30 * torch.tanh(out[0] / 30), *out[1:])
    out.logits = 30 * torch.tanh(out.logits / 30)
    return out


# MiniLM


def _offset_positions(m: Any) -> None:
    m.position_ids = (m.position_ids + 2).clamp(max=m.position_ids.shape[1] - 1)


def _last_key_masked(m: Any, hidden_states: Tensor, *args: Any, **kwargs: Any) -> Any:
    q, k, v = (_heads(f(hidden_states), m.attention_head_size) for f in (m.query, m.key, m.value))
    out = functional.scaled_dot_product_attention(q, k[:, :, :-1], v[:, :, :-1])
    return out.transpose(1, 2).flatten(2), None


def _bias_twice(m: Any, hidden_states: Tensor, input_tensor: Tensor) -> Any:
    return m.LayerNorm(m.dropout(m.dense(hidden_states) + m.dense.bias) + input_tensor)


def _stale_residual(m: Any, hidden_states: Tensor, *args: Any, **kwargs: Any) -> Any:
    mask = args[0] if args else kwargs.get("attention_mask")
    attended, _ = m.attention(hidden_states, mask)
    return m.output(m.intermediate(attended), hidden_states)


def _mean_pool(m: Any, hidden_states: Tensor) -> Any:
    return m.activation(m.dense(hidden_states.mean(1)))


def _fp8(w: Tensor) -> Tensor:
    return w.to(torch.float8_e4m3fn).float()


def _int8_input(m: Any, x: Tensor) -> Tensor:
    return functional.linear(_int8(x.float()).to(x.dtype), m.weight, m.bias)


# ResNet


def _same_padding(m: Any, x: Tensor) -> Tensor:
    return functional.conv2d(functional.pad(x, (0, 1, 0, 1)), m.weight, m.bias, m.stride)


def _batch_statistics(m: Any, x: Tensor) -> Tensor:
    return functional.batch_norm(x, None, None, m.weight, m.bias, training=True, eps=m.eps)


def _bgr(m: Any, pixel_values: Tensor) -> Any:
    return m.pooler(m.embedder(pixel_values.flip(1)))


def _early_relu(m: Any, x: Tensor) -> Any:
    return m.activation(m.layer(x)) + m.shortcut(x)


def _pooled_shortcut(m: Any, x: Tensor) -> Any:
    smooth = functional.avg_pool2d(functional.pad(x, (0, 1, 0, 1), mode="replicate"), 2, 1)
    return m.normalization(m.convolution(smooth))


def _short_loop(m: Any, x: Tensor) -> Tensor:
    for layer in list(m.layers)[:-1]:
        x = layer(x)
    return x


def _stale_last_channel(mean: Tensor) -> Tensor:
    mean[-1] = 0
    return mean


def _wrong_divisor(m: Any, x: Tensor) -> Tensor:
    return x.sum((2, 3), keepdim=True) / 49


# DINOv2


def _aligned_corners(m: Any, embeddings: Tensor, height: int, width: int) -> Tensor:
    table = m.position_embeddings
    side = round((table.shape[1] - 1) ** 0.5)
    grid = table[:, 1:].reshape(1, side, side, -1).permute(0, 3, 1, 2).float()
    size = (height // m.patch_size, width // m.patch_size)
    grid = functional.interpolate(grid, size=size, mode="bicubic", align_corners=True)
    return torch.cat((table[:, :1], grid.flatten(2).transpose(1, 2).to(table.dtype)), 1)


def _column_major(m: Any, pixel_values: Tensor) -> Any:
    patches = m.projection(pixel_values.to(m.projection.weight.dtype))
    return patches.transpose(2, 3).flatten(2).transpose(1, 2)


def _padded_keys(m: Any, hidden_states: Tensor, *args: Any, **kwargs: Any) -> Any:
    q, k, v = (_heads(f(hidden_states), m.head_dim) for f in (m.q_proj, m.k_proj, m.v_proj))
    # Keys and values are padded to a tile of 64, and the padding is never masked.
    pad = (0, 0, 0, -k.shape[2] % 64)
    k, v = functional.pad(k, pad), functional.pad(v, pad)
    out = functional.scaled_dot_product_attention(q, k, v)
    return m.o_proj(out.transpose(1, 2).flatten(2)), None


def _reused_scale(m: Any, hidden_states: Tensor, *args: Any, **kwargs: Any) -> Any:
    attended, _ = m.attention(m.norm1(hidden_states), *args, **kwargs)
    x = m.drop_path(m.layer_scale1(attended)) + hidden_states
    return m.drop_path(m.layer_scale1(m.mlp(m.norm2(x)))) + x


def _keep_rate(m: Any, x: Tensor) -> Any:
    return m.fc2(m.activation_fn(m.fc1(x)) * 0.9)


def _uncentred_norm(m: Any, x: Tensor) -> Any:
    return functional.rms_norm(x, m.normalized_shape, m.weight, m.eps) + m.bias


def _pool_patches(m: Any, *args: Any, **kwargs: Any) -> Any:
    out = type(m).forward(m, *args, **kwargs)
    if isinstance(out, tuple):
        return (out[0], out[0][:, 1:].mean(1), *out[2:])
    out.pooler_output = out.last_hidden_state[:, 1:].mean(1)
    return out


_ZERO_BIAS = _tensor("bias", torch.zeros_like)
_TRANSPOSE = _tensor("weight", lambda w: w.transpose(-1, -2))
_STAGE = "encoder.stages."

MISTAKES: dict[str, list[Mistake]] = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": [
        _at("default rope theta", "model.rotary_emb", _tensor("inv_freq", _rope_theta)),
        _at(
            "key rows in interleaved rope order",
            "model.layers.4.self_attn.k_proj",
            _tensor("weight", _interleave_rows),
        ),
        _at(
            "rms norm subtracts the mean",
            "model.layers.1.input_layernorm",
            _method(_centred_rms_norm),
        ),
        _at("sliding window of 12 left on", "model.layers.9.self_attn", _method(_short_window)),
        _at("scale from padded head size", "model.layers.21.self_attn", _wide_scale),
        _at("gate and up swapped", "model.layers.14.mlp", _method(_swapped_gate)),
        _at("parallel attention and mlp", "model.layers.2", _method(_parallel_block)),
        _at(
            "last tile of the sum dropped", "model.layers.25.mlp.down_proj", _method(_dropped_tail)
        ),
        _at("per-tensor int8 embeddings", "model.embed_tokens", _tensor("weight", _int8)),
        _at("logit soft cap left on", "", _method(_soft_cap)),
    ],
    "sentence-transformers/all-MiniLM-L6-v2": [
        _at("positions start at 2", "embeddings", _offset_positions),
        _at("layer norm eps 1e-3", "embeddings.LayerNorm", _set(eps=1e-3)),
        _at("last key masked", "encoder.layer.1.attention.self", _method(_last_key_masked)),
        _at("query bias not loaded", "encoder.layer.3.attention.self.query", _ZERO_BIAS),
        _at("quick gelu", "encoder.layer.2.intermediate.intermediate_act_fn", _method(_quick_gelu)),
        _at(
            "bias added again with residual",
            "encoder.layer.4.attention.output",
            _method(_bias_twice),
        ),
        _at("residual from before attention", "encoder.layer.5", _method(_stale_residual)),
        _at("mean in place of first token", "pooler", _method(_mean_pool)),
        _at(
            "unscaled fp8 weights", "encoder.layer.0.attention.self.value", _tensor("weight", _fp8)
        ),
        _at("per-tensor int8 activations", "encoder.layer.3.output.dense", _method(_int8_input)),
    ],
    "microsoft/resnet-50": [
        _at("bgr channel order", "embedder", _method(_bgr)),
        _at("ceil mode in place of padding", "embedder.pooler", _set(padding=0, ceil_mode=True)),
        _at(
            "one-sided same padding",
            _STAGE + "1.layers.0.layer.1.convolution",
            _method(_same_padding),
        ),
        _at(
            "batch norm uses batch statistics",
            _STAGE + "0.layers.1.layer.0.normalization",
            _method(_batch_statistics),
        ),
        _at("kernel axes swapped", _STAGE + "2.layers.3.layer.1.convolution", _TRANSPOSE),
        _at("relu before the residual add", _STAGE + "1.layers.2", _method(_early_relu)),
        _at(
            "shortcut averages before stride",
            _STAGE + "3.layers.0.shortcut",
            _method(_pooled_shortcut),
        ),
        _at("last block skipped", _STAGE + "2", _method(_short_loop)),
        _at(
            "last running mean not copied",
            _STAGE + "1.layers.3.layer.1.normalization",
            _tensor("running_mean", _stale_last_channel),
        ),
        _at("pool divisor fixed at 7x7", "pooler", _method(_wrong_divisor)),
    ],
    "facebook/dinov2-small": [
        _at(
            "position resize aligns corners",
            "embeddings",
            _method(_aligned_corners, "interpolate_pos_encoding"),
        ),
        _at("patches in column order", "embeddings.patch_embeddings", _method(_column_major)),
        _at(
            "patch kernel flipped",
            "embeddings.patch_embeddings.projection",
            _tensor("weight", lambda w: w.flip(2, 3)),
        ),
        _at("padded keys not masked", "encoder.layer.6.attention", _method(_padded_keys)),
        _at("first layer scale used twice", "encoder.layer.8", _method(_reused_scale)),
        _at("dropout keep rate applied in eval", "encoder.layer.3.mlp", _method(_keep_rate)),
        _at("layer norm keeps the mean", "encoder.layer.5.norm2", _method(_uncentred_norm)),
        _at("square weight transposed", "encoder.layer.10.attention.o_proj", _TRANSPOSE),
        _at("layer scale stored as fp8", "encoder.layer.2.layer_scale1", _tensor("lambda1", _fp8)),
        _at("pooled from patches, not cls", "", _method(_pool_patches)),
    ],
}
