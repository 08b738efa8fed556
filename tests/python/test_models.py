"""check_model, on a small decoder that needs no download."""

import copy
import gc
import itertools
from html.parser import HTMLParser

import pytest
import tolcal
import torch
import torch.nn.functional as F
from torch import nn

BF16 = torch.bfloat16
WIDTH, HEADS, WORDS = 64, 4, 100


class Norm(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.eps = nn.Parameter(1 + torch.randn(WIDTH) / 8), 1e-6

    def forward(self, x):
        return self.weight * F.rms_norm(x.float(), (WIDTH,), eps=self.eps).to(x.dtype)


class Cache:
    def __init__(self):
        self.pairs = {}

    def extend(self, number, k, v):
        old = self.pairs.get(number)
        self.pairs[number] = (
            (torch.cat([old[0], k], 2), torch.cat([old[1], v], 2)) if old else (k, v)
        )
        return self.pairs[number]


class Attention(nn.Module):
    def __init__(self, number):
        super().__init__()
        self.q, self.k, self.v, self.o = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.number, self.base, self.scale, self.is_fused = number, 1e4, 0.5, False

    def project(self, x):
        return self.q(x), self.k(x), self.v(x)

    def rotate(self, x):
        half = x.shape[-1] // 2
        angles = torch.arange(x.shape[2]).float()[:, None] * self.base ** (
            -torch.arange(half) / half
        )
        cos, sin, (a, b) = angles.cos().to(x.dtype), angles.sin().to(x.dtype), x.chunk(2, -1)
        return torch.cat([a * cos - b * sin, a * sin + b * cos], -1)

    def forward(self, x, mask, cache=None):
        q, k, v = (y.unflatten(-1, (HEADS, -1)).transpose(1, 2) * 2 for y in self.project(x))
        q, k = self.rotate(q), self.rotate(k)
        k, v = cache.extend(self.number, k, v) if cache else (k, v)
        if self.is_fused:
            y = F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=self.scale)
        else:
            y = (q @ k.mT * self.scale + mask).softmax(-1, torch.float32).to(v.dtype) @ v
        return self.o(y.transpose(1, 2).flatten(2))


class JoinedAttention(Attention):
    def __init__(self, other):
        super().__init__(other.number)
        del self.q, self.k, self.v
        self.qkv, self.o = nn.Linear(WIDTH, 3 * WIDTH), copy.deepcopy(other.o)
        for name in "weight", "bias":
            parts = [getattr(layer, name) for layer in (other.q, other.k, other.v)]
            getattr(self.qkv, name).data = torch.cat(parts).detach()

    def project(self, x):
        return self.qkv(x).chunk(3, -1)


class Block(nn.Module):
    def __init__(self, number):
        super().__init__()
        self.norm, self.attention, self.kept = Norm(), Attention(number), 1.0
        layers = nn.Linear(WIDTH, 2 * WIDTH), nn.SiLU(inplace=True), nn.Dropout(0.1)
        self.mlp = nn.Sequential(*layers, nn.Linear(2 * WIDTH, WIDTH))

    def forward(self, x, mask, cache):
        x = x * self.kept + self.attention(self.norm(x), mask, cache=cache)
        return x + self.mlp(self.norm(x))  # one module, called twice


class Decoder(nn.Module):
    def __init__(self, depth=2):
        super().__init__()
        self.embed, self.head = nn.Embedding(WORDS, WIDTH), nn.Linear(WIDTH, WORDS, bias=False)
        self.blocks = nn.ModuleList(map(Block, range(depth)))
        self.head.weight = self.embed.weight

    def forward(self, tokens, cache=None):
        x, mask = self.embed(tokens), None
        if not self.blocks[0].attention.is_fused:
            keys = tokens.shape[1] + (cache.pairs[0][0].shape[2] if cache and cache.pairs else 0)
            mask = x.new_full((keys, keys), torch.finfo(x.dtype).min).triu(1)[-tokens.shape[1] :]
        for block in self.blocks:
            x = block(x, mask, cache)
        return {"logits": self.head(x), "cache": cache}


def pair(dtype=BF16, is_fused=True, depth=2):
    reference = Decoder(depth).eval()
    model = copy.deepcopy(reference).to(dtype)
    for block in model.blocks:
        block.attention.is_fused = is_fused
    return model, reference, torch.randint(WORDS, (2, 24))


def state_of(*models):
    return [
        (x.tolist() if isinstance(x, torch.Tensor) else x, getattr(x, "grad", None))
        for model in models
        for x in (
            *model.state_dict(keep_vars=True).values(),
            *(sorted(vars(m)) for m in model.modules()),
        )
    ]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, BF16])
def test_a_correct_port_passes_and_is_left_as_it_was(dtype):
    model, reference, tokens = pair(dtype)
    before, random = state_of(model, reference), torch.get_rng_state()
    report = tolcal.check_model(model, reference, tokens)
    assert report.passed and report.first_bad is None and report.coverage == 1, report.text
    assert len(report.layers) == 29 and "Linear" in report.text
    assert 0 < report.error < 20 * torch.finfo(dtype).eps
    assert state_of(model, reference) == before and random.equal(torch.get_rng_state())


def scale_output(module, factor):
    module.register_forward_hook(lambda _, __, y: y * factor)


MISTAKES = {
    "blocks.1.attention": lambda m: setattr(m.blocks[1].attention, "base", 2e4),
    "blocks.0.attention": lambda m: setattr(m.blocks[0].attention, "scale", 0.51),
    "blocks.1": lambda m: setattr(m.blocks[1], "kept", 1.02),
    "blocks.1.norm": lambda m: setattr(m.blocks[1].norm, "eps", 0.05),
    "blocks.0.mlp.1": lambda m: m.blocks[0].mlp.__setitem__(1, nn.GELU()),
    "blocks.1.mlp.3": lambda m: scale_output(m.blocks[1].mlp[3], 1.01),
    "blocks.0.attention.v": lambda m: m.blocks[0].attention.v.weight.data[5].neg_(),
}


@pytest.mark.parametrize("path", MISTAKES)
def test_the_module_at_fault_is_named_and_no_other(path):
    model, reference, tokens = pair()
    MISTAKES[path](model)
    report = tolcal.check_model(model, reference, tokens)
    assert not report and report.first_bad == path, report.text
    assert [layer.path for layer in report.failures] == [path]


def test_later_faults_are_listed_and_the_inputs_can_be_saved(tmp_path):
    model, reference, tokens = pair()
    for path in "blocks.1.norm", "blocks.0.mlp.1":
        MISTAKES[path](model)
    with pytest.raises(
        AssertionError, match=r"mine: wrong: .* blocks.0.mlp.1 (?s:.*)Later.*blocks.1.norm"
    ):
        tolcal.assert_model(model, reference, tokens, message="mine")
    tolcal.check_model(model, reference, tokens=tokens).save(tmp_path / "inputs")
    (x,) = tolcal.load_inputs(tmp_path / "inputs").args
    assert not tolcal.check_kernel(model.blocks[0].mlp[1], F.silu, x)


def test_a_mask_that_a_parent_builds_wrongly():
    model, reference, tokens = pair(torch.float16, is_fused=False)
    tolcal.assert_model(model, reference, tokens)
    model.blocks[1].forward = lambda x, mask, cache: Block.forward(
        model.blocks[1], x, mask.triu(2), cache
    )
    assert tolcal.check_model(model, reference, tokens).first_bad == "blocks.1"


class Wrapped(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, *args):
        with torch.autocast(args[0].device.type, BF16):
            return self.inner(*args)


def test_autocast_under_a_wrapper_pairs_by_weights():
    model, reference, tokens = pair(torch.float32)
    report = tolcal.check_model(Wrapped(model), reference, tokens)
    assert report.passed and len(report.layers) == 29, report.text
    MISTAKES["blocks.1.mlp.3"](model)
    assert tolcal.check_model(Wrapped(model), reference, tokens).first_bad == "inner.blocks.1.mlp.3"


def test_where_structures_differ_the_enclosing_pair_is_judged():
    model, reference, tokens = pair()
    for ours, theirs in zip(model.blocks, reference.blocks, strict=True):
        ours.attention = JoinedAttention(theirs.attention).to(BF16)
        ours.attention.is_fused = True
    tolcal.assert_model(model, reference, tokens)
    model.blocks[1].attention.qkv.weight.data[:WIDTH] *= 1.05
    assert tolcal.check_model(model, reference, tokens).first_bad == "blocks.1.attention"


def convolutional():
    model = nn.Sequential(
        nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(True), nn.Conv2d(16, 8, 3)
    )
    model(torch.randn(8, 3, 12, 12) * 2)
    return model


def test_a_folded_batch_norm_and_a_mapping():
    reference, x = convolutional().eval(), torch.randn(4, 3, 12, 12)
    folded = copy.deepcopy(reference)
    folded[0], folded[1] = nn.utils.fuse_conv_bn_eval(folded[0], folded[1]), nn.Identity()
    tolcal.assert_model(folded.half(), reference, x)
    shorter = nn.Sequential(folded[0], nn.LeakyReLU(), folded[3])
    assert tolcal.check_model(shorter, reference, x).first_bad == ""
    assert tolcal.check_model(shorter, reference, x, pairs={"1": "2"}).first_bad == "1"


def test_training_with_dropout_and_running_statistics():
    model, reference, tokens = pair()
    tolcal.assert_model(model.train(), reference.train(), tokens)
    scale_output(model.blocks[0].mlp[2], 0.9)
    assert tolcal.check_model(model, reference, tokens).first_bad == "blocks.0.mlp.2"

    reference, x = convolutional(), torch.randn(4, 3, 12, 12)
    model = copy.deepcopy(reference)
    before = state_of(model, reference)
    tolcal.assert_model(model, reference, x)
    assert state_of(model, reference) == before
    model[1].momentum = 0.2
    report = tolcal.check_model(model, reference, x)
    assert report.first_bad == "1" and "running_" in report.text


def test_a_cache_is_compared_and_not_touched(monkeypatch):
    model, reference, tokens = pair(is_fused=False)
    cache = Cache()
    with torch.no_grad():
        model(tokens, cache)
    tolcal.assert_model(model, reference, tokens[:, :8], cache=cache)
    assert cache.pairs[0][0].shape[2] == 24

    def forgetful(x, mask, cache=None):
        y = Attention.forward(model.blocks[1].attention, x, mask, cache)
        cache.pairs[1] = cache.pairs[1][0], cache.pairs[1][1].roll(1, 2)
        return y

    model.blocks[1].attention.forward = forgetful
    assert (
        tolcal.check_model(model, reference, tokens[:, :8], cache).first_bad == "blocks.1.attention"
    )


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.chosen = nn.Linear(WIDTH, 8), 2
        self.experts = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(8))
        self.gate.weight.data /= 8  # so that near ties are common

    def forward(self, x):
        weights, indices = self.gate(x).softmax(-1).topk(self.chosen)
        y = torch.zeros_like(x)
        for number, expert in enumerate(self.experts):
            rows, ranks = (indices == number).nonzero(as_tuple=True)
            if len(rows):
                y.index_add_(0, rows, expert(x[rows]) * weights[rows, ranks, None])
        return y


def test_experts_that_a_near_tie_routes_otherwise():
    reference, x = Experts(), torch.randn(512, WIDTH)
    model = copy.deepcopy(reference).to(BF16)
    choices = [
        m.gate(x.to(m.gate.weight)).softmax(-1).topk(2).indices.sort().values
        for m in (model, reference)
    ]
    assert not choices[0].equal(choices[1])
    report = tolcal.check_model(model, reference, x)
    assert report.passed and report.coverage == 1, report.text
    model.chosen = 1
    assert tolcal.check_model(model, reference, x).first_bad == ""


class Leaky(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return F.silu(x)

    @staticmethod
    def backward(ctx, dy):
        return dy * ctx.saved_tensors[0].sigmoid()


def test_gradients():
    model, reference, tokens = pair(depth=1)
    before = state_of(model, reference)
    report = tolcal.check_model(model, reference, tokens, gradients=True)
    assert report.passed and report.coverage == 1, report.text
    assert state_of(model, reference) == before
    model.blocks[0].mlp[1].forward = Leaky.apply
    assert tolcal.check_model(model, reference, tokens)
    assert (
        tolcal.check_model(model, reference, tokens, gradients=True).first_bad == "blocks.0.mlp.1"
    )


class Int8Linear(nn.Module):
    def __init__(self, other):
        super().__init__()
        self.register_buffer("steps", other.weight.detach().abs().amax(1, True) / 127)
        self.register_buffer("codes", (other.weight.detach() / self.steps).round().char())
        self.bias = other.bias

    def forward(self, x):
        return F.linear(x, self.codes * self.steps, self.bias)


def test_quantised_weights_and_words_for_a_pattern():
    model, reference, tokens = pair(torch.float32, depth=1)
    mlp = model.blocks[0].mlp
    mlp[0].weight.data = (mlp[0].weight * 512).round().detach() / 512
    report = tolcal.check_model(model, reference, tokens)
    assert report.first_bad == "blocks.0.mlp.0" and "no cast" in report.text
    mlp[3] = Int8Linear(mlp[3])
    report = tolcal.check_model(model, reference, tokens, quantised="*.mlp")
    assert report.verdict == "approximate", report.text
    mlp[3].steps *= 1.1
    assert (
        tolcal.check_model(model, reference, tokens, quantised=True).first_bad == "blocks.0.mlp.3"
    )

    model, reference, tokens = pair(torch.float32, depth=1)
    model.blocks[0].mlp[1].forward = lambda x: F.silu(x.half()).float()
    assert tolcal.check_model(model, reference, tokens).verdict == "imprecise"
    assert not tolcal.check_model(model, reference, tokens, precision={"head": "f16"})
    assert tolcal.check_model(model, reference, tokens, precision={"*.mlp": "f16"})
    with pytest.raises(ValueError, match="'mlp', which matches no module"):
        tolcal.check_model(model, reference, tokens, approximation={"mlp": 0.01})


def test_a_compiled_model_is_judged_whole_and_a_port_finds_its_part():
    def miscompile(graph, _):
        for node in graph.graph.nodes:
            if node.target is F.silu:
                node.target, node.kwargs = F.gelu, {}
        graph.recompile()
        return graph

    _, reference, tokens = pair(depth=1)
    report = tolcal.check_model(torch.compile(reference, backend="aot_eager"), reference, tokens)
    assert report.passed and len(report.layers) == 1 and "judged whole" in report.text
    broken = torch.compile(reference, backend=miscompile)
    assert tolcal.check_model(broken, reference, tokens).first_bad == ""
    report = tolcal.check_model(
        broken, reference, tokens, port=lambda m: torch.compile(m, backend=miscompile)
    )
    assert report.first_bad == "blocks.0.mlp.1" and len(report.failures) == 1, report.text


def test_the_op_is_named_where_both_sides_run_the_same_ones():
    @torch.library.custom_op("models::wave", mutates_args=())
    def wave(x: torch.Tensor) -> torch.Tensor:
        return x.sin() * (1.05 if x.dtype == BF16 else 1)

    reference = nn.Sequential(nn.Linear(8, 32), nn.Identity())
    reference[1].forward = lambda x: wave(x * 2).exp()
    report = tolcal.check_model(copy.deepcopy(reference).to(BF16), reference, torch.randn(32, 8))
    assert report.first_bad == "1" and report.failures[0].op == "models.wave", report.text


def test_a_pass_that_covered_little_is_undecided():
    reference, calls = nn.Sequential(nn.Linear(8, 8)), itertools.count()
    model = copy.deepcopy(reference)
    model[0].register_forward_hook(lambda _, __, y: (y, y)[next(calls)])  # a third call raises
    report = tolcal.check_model(model, reference, torch.randn(4, 8))
    assert (
        report.verdict == "undecided" and report.first_bad is None and len(report.not_judged) == 1
    )


def test_activations_do_not_pile_up():
    def most_alive(depth):
        reference = nn.Sequential(*(nn.Tanh() for _ in range(depth)))
        model, most = copy.deepcopy(reference), [0]

        def count(*_):
            sizes = {
                x.untyped_storage().data_ptr()
                for x in gc.get_objects()
                if type(x) is torch.Tensor and x.numel() == 777
            }
            most[0] = max(most[0], len(sizes))

        model[-1].register_forward_hook(count)
        tolcal.assert_model(model, reference, torch.randn(777))
        return most[0]

    assert most_alive(40) <= most_alive(10) + 2


def test_a_huge_output_layer_is_sampled():
    reference = nn.Sequential(nn.Linear(128, 1 << 17 | 1))
    model, x = copy.deepcopy(reference).to(BF16), torch.randn(2, 128)
    report = tolcal.check_model(model, reference, x)
    assert report.passed and "16384 of its 131073 rows" in report.text
    model[0].register_forward_hook(lambda _, __, y: F.pad(y[:, :-1], (0, 1)))
    assert tolcal.check_model(model, reference, x).first_bad == "0"


def test_the_page_is_self_contained_and_keeps_text_as_text(tmp_path):
    hostile = "<script src='x'>&"
    reference = nn.Sequential()
    reference.add_module(hostile, nn.Tanh())
    model = copy.deepcopy(reference)
    scale_output(model[0], 1.1)
    tolcal.check_model(model, reference, torch.randn(64)).save_page(tmp_path / "page.html")
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "page.html").read_text())
    assert "".join(texts).count(hostile) == 3
    assert [tag for tag, _ in tags if tag in ("circle", "script", "link", "img")] == ["circle"]
    assert all(attributes.get("href", "#").startswith("#") for _, attributes in tags)


def test_slips():
    model, reference, tokens = pair(depth=1)
    with pytest.raises(TypeError, match="no word 'precison'"):
        tolcal.check_model(model, reference, tokens, precison="bf16")
    with pytest.raises(TypeError, match="must be a torch.nn.Module"):
        tolcal.check_model(model, F.relu, tokens)
    with pytest.raises(ValueError, match="'block', which is no module of the model"):
        tolcal.check_model(model, reference, tokens, pairs={"block": "blocks.0"})


class Detaching(nn.Module):
    def forward(self, x):
        return x.detach().relu()


class WithoutBackward(nn.Module):
    class Function(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.relu()

    def forward(self, x):
        return self.Function.apply(x)


@pytest.mark.parametrize("kind, said", [(Detaching, "cuts"), (WithoutBackward, "raises")])
def test_a_module_with_no_backward_pass_is_at_fault(kind, said):
    reference = nn.Sequential(*(x for _ in range(6) for x in (nn.Linear(16, 16), nn.ReLU())))
    model, x = copy.deepcopy(reference), torch.randn(8, 16)
    model[1] = kind()
    assert tolcal.check_model(model, reference, x)
    report = tolcal.check_model(model, reference, x, gradients=True)
    assert report.first_bad == "1" and said in report.text


def test_a_cast_that_ruins_a_table_is_a_fault():
    class Angles(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("frequencies", 0.9 ** torch.arange(1.0, 33))

        def forward(self, positions):
            return (positions[:, None] * self.frequencies.float()).cos()

    reference, positions = Angles(), torch.arange(16)
    model = copy.deepcopy(reference).bfloat16()
    assert tolcal.check_model(model, reference, positions)
    report = tolcal.check_model(model, reference, positions * 256)
    assert report.verdict == "imprecise" and "frequencies" in report.text


def test_a_module_may_be_as_noisy_as_its_own_code_is_in_bf16():
    class Peaked(nn.Module):
        def forward(self, q, k):
            q, k = (x * 0.8 + x.flip(-1) * 0.6 for x in (q, k))
            return (q @ k.mT * 0.7).softmax(-1, torch.float32).to(q.dtype)

    def holding(dtype):
        module = Peaked()
        module.unused = nn.Parameter(torch.ones(1, dtype=dtype))
        return module

    q, k = torch.randn(2, 4, 32, 32)
    model, reference = holding(torch.bfloat16), holding(torch.float32)
    narrow = q.bfloat16(), k.bfloat16()
    alone = tolcal.check_kernel(model, lambda q, k: reference(q.float(), k.float()), *narrow)
    assert alone.verdict == "imprecise" and tolcal.check_model(model, reference, q, k)
