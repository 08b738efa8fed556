"""Layers of pretrained models, on the activations that they really get."""

import copy

import pytest
import tolcal
import torch
import torch.nn.functional as F

transformers = pytest.importorskip("transformers")
pytestmark = [
    pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16]),
    pytest.mark.on_a_cpu,
]

TEXT = "A sum of many small terms loses a little at each step, and the order decides how much. " * 2


@pytest.mark.parametrize("number", [0, 3, 5])
@torch.no_grad()
def test_a_block_of_distilgpt2(dtype, number):
    name = "distilbert/distilgpt2"
    model = transformers.AutoModel.from_pretrained(name).eval()
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt")
    x = model(**tokens, output_hidden_states=True).hidden_states[number].to(dtype)
    block = model.h[number].to(dtype)
    tolcal.assert_close(block(x), block, x)
    damaged = copy.deepcopy(block)
    damaged.mlp.c_proj.weight[-64:] = 0
    assert not tolcal.check(damaged(x), block, x).passed


def residual_block(x, w, name):
    def normed(x, i):
        y = F.conv2d(x, w[f"{name}.conv{i}.weight"], padding=1)
        return F.batch_norm(y, *(w[f"{name}.bn{i}.{part}"] for part in PARTS))

    return (normed(normed(x, 1).relu(), 2) + x).relu()


PARTS = "running_mean", "running_var", "weight", "bias"


def photograph():
    """Matplotlib's sample, the US Navy's portrait of Grace Hopper, scaled as for ImageNet."""
    from matplotlib import cbook, image

    pixels = torch.tensor(image.imread(cbook.get_sample_data("grace_hopper.jpg", False)))
    small = F.adaptive_avg_pool2d(pixels.permute(2, 0, 1)[None] / 255, 96)
    return (small - 0.45) / 0.225


def test_the_first_blocks_of_resnet18(dtype):
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    w = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    w = {name: x.to(dtype) for name, x in w.items()}
    image = photograph().to(dtype)
    stem = F.batch_norm(
        F.conv2d(image, w["conv1.weight"], None, 2, 3), *(w[f"bn1.{p}"] for p in PARTS)
    )
    x = F.max_pool2d(stem.relu(), 3, 2, 1)
    for name in ("layer1.0", "layer1.1"):
        y = residual_block(x, w, name)
        tolcal.assert_close(y, residual_block, x, w, name)
        damaged = {**w, f"{name}.conv2.weight": w[f"{name}.conv2.weight"] * 1.05}
        assert not tolcal.check(residual_block(x, damaged, name), residual_block, x, w, name).passed
        x = y
