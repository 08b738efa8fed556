"""One set of kernels gets the same outcome through every front end."""

import ctypes

import numpy as np
import pytest
import tolcal
import torch
from auditing import audit_of
from tolcal._binding import c
from tolcal._binding.words import word_value

pytestmark = [pytest.mark.on_a_cpu, pytest.mark.filterwarnings("ignore::tolcal.ToleranceWarning")]

# Softmaxes of f32 rows, in PyTorch, and the verdicts that each may get.
KERNELS = {
    "x.exp() / x.exp().sum(1, True)": "right noisy",
    "(x - x.logsumexp(1, True)).exp()": "right noisy",
    "x.half().float().softmax(1).half().float()": "imprecise",
    "(x * 1.001).softmax(1)": "wrong",
    "x.exp() / x[:, :-1].exp().sum(1, True)": "wrong",
}
X = torch.randn(32, 100, generator=torch.Generator().manual_seed(0))


def softmax(library):
    def reference(x):
        weights = library.exp(x - x.max(1, keepdims=True))
        return weights / weights.sum(1, keepdims=True)

    return reference


Function = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(c.Array), ctypes.POINTER(ctypes.c_void_p)
)


class Kernel(ctypes.Structure):
    _fields_ = [
        ("run", Function),
        ("context", ctypes.c_void_p),
        ("inputs", ctypes.POINTER(c.Array)),
        ("input_count", ctypes.c_size_t),
        ("outputs", ctypes.POINTER(c.Array)),
        ("output_count", ctypes.c_size_t),
        ("graph", ctypes.c_void_p),
        ("exact", Function),
        ("plain", Function),
        ("the_rest", ctypes.c_char * 256),
    ]


def as_callback(function, kind):
    def call(_, inputs, outputs):
        x, y = (
            np.ctypeslib.as_array((kind * X.numel()).from_address(at))
            for at in (inputs[0].data, outputs[0])
        )
        y[:] = np.asarray(function(x.reshape(X.shape))).ravel()
        return c.OK

    return Function(call)


def from_c(kernel, is_graph):
    array = ctypes.pointer(c.Array(X.data_ptr(), word_value("dtype", "f32"), 2, (32, 100)))
    test = Kernel(as_callback(kernel, ctypes.c_float), None, array, 1, array, 1)
    c.library.tolcal_graph_new.restype = ctypes.c_void_p
    graph = ctypes.c_void_p(c.library.tolcal_graph_new())
    x = c.library.tolcal_input(graph, b"x", word_value("dtype", "f32"), b"m, n")
    c.library.tolcal_output(graph, b"y", c.library.tolcal_softmax(graph, x))
    if is_graph:
        test.graph = graph
    else:
        test.exact = as_callback(softmax(np), ctypes.c_double)
        test.plain = as_callback(softmax(np), ctypes.c_float)
    report = ctypes.POINTER(c.KernelReport)()
    c.library.tolcal_check_kernel(None, ctypes.byref(test), None, ctypes.byref(report))
    verdict = report.contents.text.decode().removeprefix("output y: ").partition(":")[0]
    c.library.tolcal_kernel_report_free(report)
    c.library.tolcal_graph_free(graph)
    return verdict


@pytest.mark.parametrize("source", KERNELS)
def test_c_a_graph_pytorch_numpy_and_jax_agree(source):
    jnp = pytest.importorskip("jax.numpy")

    def kernel(x):
        return eval(source, {"x": torch.tensor(np.asarray(x))})

    verdicts = {
        "C": from_c(kernel, is_graph=False),
        "graph": from_c(kernel, is_graph=True),
        "PyTorch": tolcal.check_kernel(kernel, lambda x: x.softmax(1), X).verdict,
        "NumPy": tolcal.check_kernel(kernel, softmax(np), X.numpy()).verdict,
        "JAX": tolcal.check_kernel(kernel, softmax(jnp), jnp.asarray(X.numpy())).verdict,
    }
    assert set(verdicts.values()) <= set(KERNELS[source].split()), verdicts


def test_the_audit_agrees(tmp_path):
    suite = f"""
        class Kernel(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x, source):
                return eval(source)
        def test_it():
            x = torch.randn(32, 100)
            for source in {list(KERNELS)}:
                assert_close(Kernel.apply(x, source), x.softmax(1), atol=1, rtol=0)
        """
    found = audit_of(tmp_path, suite)[1]["comparisons"]
    for each, verdicts in zip(found, KERNELS.values(), strict=True):
        assert each["verdict"] in verdicts.split(), each
