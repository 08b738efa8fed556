"""The fused scoreboard's families as graphs, built and validated through the C interface."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

from fused.cases import Case
from tolcal import Report
from tolcal._binding import c
from tolcal._binding.report import ReportPointer
from tolcal._binding.views import view_of
from tolcal._binding.words import make_spec, word_value
from torch import Tensor

Node = int
NO_END = ctypes.c_int64(2**62)
c.library.tolcal_graph_new.restype = ctypes.c_void_p


class Run(ctypes.Structure):
    _fields_ = [
        ("inputs", ctypes.POINTER(c.Array)),
        ("input_count", ctypes.c_size_t),
        ("outputs", ctypes.POINTER(c.Array)),
        ("output_count", ctypes.c_size_t),
        ("expected", ctypes.POINTER(c.Array)),
        ("block", ctypes.c_int64 * 3),
        ("grid", ctypes.c_int64 * 3),
    ]


class Graph:
    def __init__(self, case: Case, build: Callable[..., Node | list[Node]] | None = None) -> None:
        self.handle = ctypes.c_void_p(c.library.tolcal_graph_new())
        self.case = case
        self.dtype = word_value("dtype", case.inputs[0].dtype)
        inputs = [
            self.call("input", f"x{i}", word_value("dtype", x.dtype), ",".join(map(str, x.shape)))
            for i, x in enumerate(case.inputs)
        ]
        results = (build or BUILDERS[case.family])(self, *inputs)
        for i, y in enumerate(results if isinstance(results, list) else [results]):
            self.call("output", f"y{i}", y)

    def __del__(self) -> None:
        c.library.tolcal_graph_free(self.handle)

    def call(self, name: str, *args: Any) -> Node:
        kinds: dict[type, Callable[[Any], Any]] = {str: str.encode, float: ctypes.c_double}
        converted = (kinds[type(x)](x) if type(x) in kinds else x for x in args)
        return int(getattr(c.library, f"tolcal_{name}")(self.handle, *converted))

    def op(self, name: str, *operands: Node) -> Node:
        return self.call(("unary", "binary")[len(operands) - 1], word_value("op", name), *operands)

    def stored(self, x: Node) -> Node:
        return self.call("cast", x, self.dtype)

    def mean(self, x: Node) -> Node:
        return self.call("reduce", word_value("op", "mean"), x, "-1", True)

    def linear(self, x: Node, w: Node) -> Node:
        return self.call("matmul", x, self.call("transpose", w, 0, 1))

    def validate(self, *results: Tensor, cause_budget: int = 0, **words: Any) -> Report:
        given, views = ([view_of(x) for x in xs] for xs in (self.case.inputs, results))
        inputs, outputs = ((c.Array * len(xs))(*(x.struct for x in xs)) for xs in (given, views))
        run = Run(inputs, len(given), outputs, len(views))
        report = ReportPointer()
        c.library.tolcal_validate(
            self.handle,
            ctypes.byref(make_spec({"unit": "fma", **words})),
            ctypes.byref(run),
            ctypes.byref(c.Options(strict=True, keep_arrays=True, cause_budget=cause_budget)),
            report.address,
        )
        return report.take([view.shape for view in views])


def attention(g: Graph, q: Node, k: Node, v: Node, mask: Node = 0) -> Node:
    return g.call("attention", q, k, v, mask, g.case.settings.get("causal", False), 0.0)


def swiglu(g: Graph, x: Node, gate: Node, up: Node, down: Node) -> Node:
    opened = g.stored(g.op("silu", g.stored(g.linear(x, gate))))
    return g.linear(g.stored(g.op("mul", opened, g.stored(g.linear(x, up)))), down)


def linear_gelu(g: Graph, x: Node, w: Node, b: Node) -> Node:
    gelu = "gelu_tanh" if g.case.settings["approximate"] == "tanh" else "gelu"
    return g.op(gelu, g.stored(g.op("add", g.linear(x, w), b)))


def layernorm(g: Graph, x: Node, w: Node, b: Node) -> Node:
    return g.call("layer_norm", x, w, b, g.case.settings["eps"])


def layernorm_backward(g: Graph, dy: Node, x: Node, w: Node) -> Node:
    centred = g.op("sub", x, g.mean(x))
    variance = g.mean(g.op("mul", centred, centred))
    factor = g.op("rsqrt", g.op("add", variance, g.call("scalar", g.case.settings["eps"])))
    unit, weighted = g.op("mul", centred, factor), g.op("mul", dy, w)
    along = g.op("mul", unit, g.mean(g.op("mul", weighted, unit)))
    return g.op("mul", g.op("sub", g.op("sub", weighted, g.mean(weighted)), along), factor)


def conv2d(g: Graph, x: Node, w: Node, b: Node) -> Node:
    settings = [str(g.case.settings[name]) for name in ("stride", "padding", "dilation")]
    y = g.call("convolution", x, w, *settings, ctypes.c_int64(g.case.settings["groups"]))
    return g.op("add", y, g.call("reshape", b, "*, 1, 1"))


def rope(g: Graph, x: Node, cos: Node, sin: Node) -> Node:
    zero, one, half = map(ctypes.c_int64, (0, 1, g.case.inputs[0].shape[-1] // 2))
    low, high = g.call("slice", x, -1, zero, half, one), g.call("slice", x, -1, half, NO_END, one)
    turned = g.call("concatenate", g.op("neg", high), low, -1)
    return g.op("add", g.stored(g.op("mul", x, cos)), g.stored(g.op("mul", turned, sin)))


def block(g: Graph, x: Node, *weights: Node) -> Node:
    w1, b1, wq, wk, wv, wo, w2, b2, up, down = weights
    *batch, tokens, width = g.case.inputs[0].shape
    split = f"{math.prod(batch)}, {tokens}, {g.case.settings['heads']}, *"
    normed = g.stored(layernorm(g, x, w1, b1))
    q, k, v = (
        g.call("transpose", g.call("reshape", g.stored(g.linear(normed, w)), split), 1, 2)
        for w in (wq, wk, wv)
    )
    heads = g.call("transpose", g.stored(g.call("attention", q, k, v, 0, True, 0.0)), 1, 2)
    joined = g.call("reshape", heads, ",".join(map(str, (*batch, tokens, width))))
    x = g.stored(g.op("add", x, g.stored(g.linear(joined, wo))))
    hidden = g.stored(g.op("gelu", g.stored(g.linear(g.stored(layernorm(g, x, w2, b2)), up))))
    return g.op("add", x, g.stored(g.linear(hidden, down)))


BUILDERS: dict[str, Callable[..., Node]] = {
    "attention": attention,
    "swiglu": swiglu,
    "linear_gelu": linear_gelu,
    "layernorm": layernorm,
    "rmsnorm": lambda g, x, w: g.call("rms_norm", x, w, g.case.settings["eps"]),
    "softmax": lambda g, x: g.call("softmax", x),
    "layernorm_backward": layernorm_backward,
    "conv2d": conv2d,
    "cross_entropy": lambda g, logits, targets: g.call("cross_entropy", logits, targets),
    "cumsum": lambda g, x: g.call("cumsum", x, -1),
    "rope": rope,
    "block": block,
}
