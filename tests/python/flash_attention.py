"""An attention kernel that rounds its weights to bf16, and its reference."""

import torch

BF16 = torch.bfloat16


def attention(q, k, v, weights=torch.float32, temperature=1.0):
    scores = q.float() @ k.float().mT * (temperature / q.shape[-1] ** 0.5)
    p = (scores - scores.amax(-1, keepdim=True)).exp()
    return (p.to(weights).float() @ v.float() / p.sum(-1, keepdim=True)).to(BF16)


def flash(*qkv, **words):
    return attention(*qkv, BF16, **words)


def qkv(dtype=BF16, device="cpu"):
    return torch.randn(3, 2, 48, 32).to(device, dtype).unbind()
