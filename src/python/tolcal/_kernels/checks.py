"""The calls that take a kernel as a function."""

from collections.abc import Callable
from typing import Any

from .._binding.words import make_spec
from .._checks import _announce, _require, _take_options
from .gradients import differentiated
from .inputs import Inputs, held_still
from .precision import make_precision
from .report import KernelReport
from .trial import Trial
from .variants import factors_of, judge_variants

Function = Callable[..., Any]


def judge_kernel(
    kernel: Function,
    reference: Function,
    inputs: tuple[Any, ...],
    words: dict[str, Any],
    with_outputs: bool = True,
) -> KernelReport:
    if not callable(kernel) or not callable(reference):
        raise TypeError(
            "the kernel and the reference must both be functions of the inputs. "
            "For a result that is already computed, use assert_close or check."
        )
    given = Inputs(inputs, words.pop("kwargs", {}))
    still, factors = words.pop("still", ()), factors_of(words.pop("vary", False))
    precision, poison = words.pop("precision", None), words.pop("poison", True)
    grad_outputs = words.pop("grad_outputs", None)
    has_gradients = words.pop("gradients", grad_outputs is not None)
    first_words = dict(words)
    options = _take_options(words)
    make_spec(words)  # these two name a stray word before anything runs
    make_precision(precision)

    functions = reference, kernel
    if has_gradients:
        kernel, reference, given = differentiated(
            kernel, reference, given, grad_outputs, with_outputs
        )
    given = held_still(given, still, functions)
    trial = Trial(kernel, reference, first_words, precision, poison)
    report = (
        judge_variants(trial, given, factors, options) if factors else trial.judge(given, options)
    )
    _announce(report, options)
    return report


def check_kernel(
    kernel: Function, reference: Function, /, *inputs: Any, **words: Any
) -> KernelReport:
    """Judges `kernel(*inputs)` against `reference(*inputs)`: right, noisy, imprecise or wrong.

    The reference is in PyTorch, NumPy, SciPy or JAX. The words are those of `check`, and these:

    precision     the limit on noise: a type, a number of bits, or "reference" to admit only right
    still         inputs that must not be nudged, by position or by name
    gradients     judge the backward pass too, from `grad_outputs` or from a seeded random gradient
    vary          also try the inputs scaled up and down; or by these factors
    poison        fill the memory that the kernel gets from torch.empty with NaN; True
    """
    return judge_kernel(kernel, reference, inputs, words)


def assert_kernel(kernel: Function, reference: Function, /, *inputs: Any, **words: Any) -> None:
    """As `check_kernel`, but raises AssertionError unless the kernel is right or noisy."""
    __tracebackhide__ = True
    _require(check_kernel(kernel, reference, *inputs, **words))
