"""The calls that tests make."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays.copies import copies
from ._arrays.random_state import same_random_numbers
from ._binding import c
from ._binding.options import announce, require, take_options, warn
from ._binding.report import Report, ReportPointer
from ._binding.views import View, view_of
from ._binding.words import make_spec

if TYPE_CHECKING:
    from ._models.report import ModelReport

ARRAY_WORDS = ("row_pointers", "row_indices", "n", "scale")
NUDGING_WORDS = {"precision", "still", "vary", "poison", "approximation"}
ONE_OP = (
    "With an array as the reference, the check is of one op, which is a sum of one input or a dot "
    "of two unless `op` names another. For a fused kernel, pass a PyTorch function instead."
)


@dataclass(frozen=True)
class Tolerance:
    atol: float
    rtol: float
    rms: float
    notes: set[str]
    profile: str


def tolerance(**words: Any) -> Tolerance:
    """The atol and rtol for one op: `tolerance(op="dot", dtype="bf16", n=4096)`."""
    t = c.Tolerance()
    if c.library.tolcal_query(ctypes.byref(make_spec(words)), ctypes.byref(t)):
        raise ValueError(t.message.decode())
    return Tolerance(t.atol, t.rtol, t.rms, c.note_names(t.notes), t.profile.decode())


def _check_arrays(
    actual: Any, expected: Any, inputs: tuple[Any, ...], words: dict[str, Any], options: c.Options
) -> Report:
    if len(inputs) > 3:
        raise TypeError("with an array as the reference, the inputs are one op's: a, b and c")
    views: dict[str, View] = dict(zip("abc", map(view_of, inputs), strict=False))
    for name in ARRAY_WORDS:
        if getattr(words.get(name), "ndim", 0) or isinstance(words.get(name), list):
            views[name] = view_of(words.pop(name))
    for name, view in views.items():
        setattr(options, name, ctypes.pointer(view.struct))
    for axis in np.atleast_1d(words.pop("axes", ())):
        rank = views["a"].struct.rank if inputs else 0
        if not -rank <= axis < rank:
            raise ValueError(f"{axis} is not an axis of the first input")
        options.axes |= 1 << int(axis) % rank
    if len(inputs) > 1:
        words.setdefault("op", "dot")
    pair = view_of(actual), view_of(expected)
    report = ReportPointer()
    c.library.tolcal_check(
        ctypes.byref(make_spec(words)),
        *(ctypes.byref(view.struct) for view in pair),
        ctypes.byref(options),
        report.address,
    )
    return report.take([pair[0].shape])


def check(actual: Any, reference: Any, /, *inputs: Any, **words: Any) -> Report:
    """Judges a kernel's output, or several, against `reference`.

    The reference is a PyTorch function of the inputs, or an array of expected values. The words
    are those of a query; and `strict`, `equal_nan`, `message`, and `kwargs` for the function.
    """
    return _check(actual, reference, inputs, words, is_lazy=True)


def _check(
    actual: Any, reference: Any, inputs: tuple[Any, ...], words: dict[str, Any], is_lazy: bool
) -> Report:
    options = take_options(words)
    if not callable(reference):
        try:
            report = _check_arrays(actual, reference, inputs, words, options)
        except ValueError as error:
            raise ValueError(f"{error}. {ONE_OP}") from None
        return announce(report, options)
    from ._torch.check import check as check_function

    return announce(check_function(actual, reference, inputs, words, options, is_lazy), options)


def check_top_k(
    indices: Any, scores: Callable[..., Any], /, *inputs: Any, dim: int = -1, **words: Any
) -> Report:
    """Judges the indices of the largest of `scores(*inputs)`, which may come in any order.

    An index within rounding of a tie is right. Indices with one axis fewer are an argmax. Given
    the pair (values, indices), it judges the values too.
    """
    from ._torch import top_k

    options = take_options(words)
    return announce(top_k.check_top_k(indices, scores, inputs, dim, words, options), options)


def check_gradients(
    kernel: Callable[..., Any], reference: Callable[..., Any], /, *inputs: Any, **words: Any
) -> Report:
    """Judges a kernel's gradients, for a seeded random gradient of its outputs.

    They are those of the inputs that require one; or if none does, of all floating-point inputs.
    Then come the weights that the functions hold. `grad_outputs` replaces the random gradient.
    With `nudge=True`, or any word that only `check_kernel` has, they are judged as it would.
    """
    if words.pop("nudge", bool(words.keys() & NUDGING_WORDS)):
        from ._kernels.checks import judge_kernel

        return judge_kernel(kernel, reference, inputs, {**words, "gradients": True}, False)
    from ._torch.gradients import Gradients

    kwargs, grad_outputs = words.pop("kwargs", {}), words.pop("grad_outputs", None)
    pair = Gradients(kernel, reference, inputs, kwargs, grad_outputs)
    for doubt in pair.doubts:
        warn(doubt)
    with same_random_numbers(kernel, pair.inputs):
        actual = pair.kernel(*copies(pair.inputs))
    return check(actual, pair.reference_from, pair.seeds, *pair.inputs, **words)


def assert_close(actual: Any, reference: Any, /, *inputs: Any, **words: Any) -> None:
    """As `check`, but raises AssertionError with the report."""
    __tracebackhide__ = True
    require(_check(actual, reference, inputs, words, is_lazy=False))


def assert_top_k(indices: Any, scores: Callable[..., Any], /, *inputs: Any, **words: Any) -> None:
    """As `check_top_k`, but raises AssertionError with the report."""
    __tracebackhide__ = True
    require(check_top_k(indices, scores, *inputs, **words))


def assert_gradients(
    kernel: Callable[..., Any], reference: Callable[..., Any], /, *inputs: Any, **words: Any
) -> None:
    """As `check_gradients`, but raises AssertionError with the report."""
    __tracebackhide__ = True
    require(check_gradients(kernel, reference, *inputs, **words))


def check_model(model: Any, reference: Any, /, *inputs: Any, **words: Any) -> "ModelReport":
    """Judges each module of a PyTorch model against its partner in `reference`, on its real inputs.

    Keyword inputs, such as `attention_mask=`, go to both models. The words are:

    gradients      judge each module's backward pass too
    precision      as for `check_kernel`; or a dict of them, by patterns of paths such as "*.mlp"
    approximation  likewise
    quantised      True, or patterns of the modules whose weights are quantised
    pairs          a dict from paths in the model to paths in the reference
    port           what made the model from a module, such as `torch.compile`, to try it on parts
    """
    from ._models import checks

    return checks.check_model(model, reference, inputs, words)


def assert_model(model: Any, reference: Any, /, *inputs: Any, **words: Any) -> None:
    """As `check_model`, but raises AssertionError with the report unless the model passes."""
    __tracebackhide__ = True
    report = check_model(model, reference, *inputs, **words)
    if not report.passed:
        raise AssertionError(report.text)


def register(op: Any, meaning: Callable[..., Any]) -> None:
    """States what an op of `torch.ops` computes, as a plain PyTorch function of its arguments."""
    from ._torch import rules

    rules.register(op, meaning)
