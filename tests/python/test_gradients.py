"""Which gradients are checked, from which seeds, and under which names."""

import copy

import pytest
import tolcal
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.filterwarnings("error:The :tolcal.ToleranceWarning")  # a doubt


def failing(*args, **words):
    outputs = tolcal.check_gradients(*args, **words).details["outputs"]
    return [y["output"] for y in outputs if not y["passed"]]


def test_weights_in_lists_keywords_and_closures():
    held = torch.randn(12, requires_grad=True)

    def layers(x, weights, *, gain):
        return (x @ weights[0]).tanh() @ weights[1] * gain + held

    def without(name):
        def kernel(x, weights, *, gain):
            weights = [weights[0], weights[1].detach() if name == "weights[1]" else weights[1]]
            y = layers(x, weights, gain=gain.detach() if name == "gain" else gain)
            return y - held + held.detach() if name == "held" else y

        return kernel

    inputs, words = (torch.randn(9, 12), [*torch.randn(2, 12, 12)]), {"gain": torch.randn(12)}
    assert failing(layers, layers, *inputs, kwargs=words) == []
    for name in "weights[1]", "gain", "held":
        assert failing(without(name), layers, *inputs, kwargs=words) == [f"{name}.grad"]


def test_copies_of_a_weight_are_paired_by_their_values():
    layer, x = nn.Linear(16, 8), torch.randn(5, 16)
    twin = copy.deepcopy(layer)
    bias, weight = twin.bias, twin.weight
    assert failing(lambda x: bias + x @ weight.T, layer.forward, x) == []
    assert failing(lambda x: bias.detach() + x @ weight.T, lambda x: layer(x), x) == [
        "layer.bias.grad"
    ]
    transposed = nn.Parameter(weight.T.detach().clone())
    with pytest.warns(tolcal.ToleranceWarning, match="transposed, weight were not compared"):
        tolcal.assert_gradients(lambda x: x @ transposed + bias, layer, x)


def test_dicts_of_outputs_are_paired_by_key():
    def reference(x):
        return {"sine": x.sin(), "square": x * x}

    x = torch.randn(70)
    assert failing(lambda x: {"square": x * x, "sine": x.sin()}, reference, x) == []
    assert failing(lambda x: {"square": x.sin(), "sine": x * x}, reference, x) == ["x.grad"]


def test_no_output_is_seeded_with_zero():
    seeds = []

    def kernel(x):
        y = x * 2
        y.register_hook(seeds.append)
        return y

    tolcal.assert_gradients(kernel, lambda x: x + x, torch.randn(20000).bfloat16())
    assert seeds[0].abs().min() >= 0.5 and seeds[0].min() < 0 < seeds[0].max()
    tolcal.assert_gradients(lambda x: kernel(x.sum()), lambda x: 2 * x.sum(), torch.randn(30))
    assert seeds[1].item() == 1


def test_the_callers_own_seeds():
    def reference(x):
        return x.sin(), x.argmax(), x.exp()

    def kernel(x):
        return x.sin(), x.argmax(), x.exp() * (torch.arange(40) != 7)

    x, ones = torch.randn(40), torch.ones(40)
    assert failing(kernel, reference, x, grad_outputs=(ones, ones)) == ["x.grad"]
    assert failing(kernel, reference, x, grad_outputs=(ones, None, None)) == []
    assert failing(torch.sin, torch.sin, x, grad_outputs=ones) == []
    with pytest.raises(ValueError, match="grad_outputs has shapes"):
        tolcal.check_gradients(torch.sin, torch.sin, x, grad_outputs=ones[1:])


def attend(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def checkpointed(reentrant):
    def reference(*inputs):
        inputs = [x.requires_grad_() for x in inputs]
        y = checkpoint(attend, *inputs, use_reentrant=reentrant)
        y.float().square().sum().backward()
        return inputs[0].grad

    return reference


def gradient_of_q(q, k, v):
    return torch.func.grad(lambda q: attend(q, k, v).float().square().sum())(q)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "reference",
    [
        torch.vmap(attend),
        lambda q, k, v: torch.vmap(attend, (1, None, None))(q, k[:, 0], v[:, 0]),
        gradient_of_q,
        torch.vmap(gradient_of_q),
        checkpointed(False),
        checkpointed(True),
    ],
    ids=["vmap", "vmap of q", "grad", "vmap of grad", "checkpoint", "reentrant checkpoint"],
)
def test_attention_under_a_transform(reference, dtype):
    inputs = torch.randn(3, 2, 2, 48, 32).to(dtype).unbind()
    y = reference(*(x.clone() for x in inputs)).detach()
    tolcal.assert_close(y, reference, *inputs)
    assert not tolcal.check(y * 1.05, reference, *inputs).passed


@pytest.mark.on_a_cpu
def test_the_ops_of_pytorchs_own_attention_kernel():
    aten = torch.ops.aten

    def both(dy, q, k, v):
        y, log_total = aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, is_causal=True)
        backward = aten._scaled_dot_product_flash_attention_for_cpu_backward
        return y, *backward(dy, q, k, v, y, log_total, 0, True)

    inputs = torch.randn(4, 1, 2, 40, 16).bfloat16().unbind()
    results = both(*inputs)
    tolcal.assert_close(results, both, *inputs)
    assert tolcal.check([y * 1.05 for y in results], both, *inputs).passes == (False,) * 4


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_batch_norm_in_evaluation(dtype):
    norm, x = nn.BatchNorm2d(6).eval().to(dtype), torch.randn(4, 6, 5, 5).to(dtype)
    norm.requires_grad_(False).running_mean.normal_()
    tolcal.assert_gradients(norm, norm, x)


def test_weights_that_cannot_be_told_apart_draw_a_warning():
    a, b, c, d = (torch.ones(64, requires_grad=True) for _ in range(4))
    with pytest.warns(tolcal.ToleranceWarning, match="has the same values as"):
        tolcal.check_gradients(lambda x: x * a + b, lambda x: x * c + d, torch.randn(16, 64))
