"""The calls that take a kernel as a function."""

from collections.abc import Callable, Sequence
from typing import Any

from .._arrays.trees import is_any_array, leaves
from .._binding import c
from .._binding.options import announce, require, take_options
from .._binding.words import make_spec
from .gradients import differentiated
from .inputs import SEEDS, Inputs, keys_held_still
from .kernel import Kernel
from .precision import make_approximation, make_precision
from .reference import Reference
from .report import KernelReport
from .runs import Terms, judge
from .supplier import Supplier
from .variation import make_variation

Function = Callable[..., Any]


def judge_quietly(
    kernel: Function,
    reference: Function,
    inputs: tuple[Any, ...],
    words: dict[str, Any],
    with_outputs: bool = True,
    holders: tuple[Sequence[object], Sequence[object]] | None = None,
    is_called_once: bool = False,
) -> tuple[KernelReport, c.Options]:
    """It tells no observer. A caller that gives `holders`, which is what each side holds, also
    heads the report itself."""
    if not callable(kernel) or not callable(reference):
        raise TypeError(
            "the kernel and the reference must both be functions of the inputs. "
            "For a result that is already computed, use assert_close or check."
        )
    kwargs, poison = dict(words.pop("kwargs", {})), words.pop("poison", True)
    still = keys_held_still((inputs, kwargs), words.pop("still", ()), (reference, kernel))
    grad_outputs = words.pop("grad_outputs", None)
    terms = Terms(
        precision=make_precision(words.pop("precision", None)),
        approximation=make_approximation(words.pop("approximation", None)),
        vary=make_variation(
            words.pop("vary", False), words.pop("without", ()), words.pop("seconds", None)
        ),
        is_backward=bool(words.pop("gradients", grad_outputs is not None)),
        is_called_once=is_called_once,
        on_variant=words.pop("on_variant", None),
    )
    options = take_options(words)
    make_spec(words)  # this names a stray word before anything runs

    # An argument may be a module or a generator, which both sides then hold.
    shared = [x for x in leaves((inputs, kwargs)) if not is_any_array(x)]
    kernels, references = holders or ([kernel, *shared], [reference, *shared])
    if holders:
        options.file = None
    if terms.is_backward:
        kernel, reference, kwargs[SEEDS] = differentiated(
            kernel, reference, (inputs, kwargs), grad_outputs, with_outputs
        )
    given = Inputs(inputs, kwargs, still, has_lengths=bool(terms.vary.kinds & c.VARY_SIZE))
    supplier = Supplier(
        Kernel(kernel, kernels, given, poison),
        Reference(reference, references, given),
        words,
        options,
    )
    supplier.begin()
    return judge(supplier, terms, options), options


def judge_kernel(
    kernel: Function,
    reference: Function,
    inputs: tuple[Any, ...],
    words: dict[str, Any],
    with_outputs: bool = True,
) -> KernelReport:
    report, options = judge_quietly(kernel, reference, inputs, words, with_outputs)
    announce(report, options)
    return report


def check_kernel(
    kernel: Function, reference: Function, /, *inputs: Any, **words: Any
) -> KernelReport:
    """Judges `kernel(*inputs)` against `reference(*inputs)`.

    The reference is in PyTorch, NumPy, SciPy or JAX. The words are those of `check`, and these:

    precision     the limit on noise: a type, a number of bits, or "reference" to admit only right
    approximation a lasting error that is meant, as a fraction of the output's RMS
    still         inputs that must not be nudged, by position or by name
    gradients     judge the backward pass too, from `grad_outputs` or from a seeded random gradient
    vary          try other inputs too: "all", a list of kinds or of factors, or True for 4 scales
    without       kinds of variant to leave out
    seconds       a time budget for the variants
    on_variant    a function that is told the name of each variant before it is run
    poison        fill the memory that the kernel gets from torch.empty with NaN; True
    """
    return judge_kernel(kernel, reference, inputs, words)


def assert_kernel(kernel: Function, reference: Function, /, *inputs: Any, **words: Any) -> None:
    """As `check_kernel`, but raises AssertionError with the report unless the kernel passes."""
    __tracebackhide__ = True
    require(check_kernel(kernel, reference, *inputs, **words))
