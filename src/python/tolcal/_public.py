"""What the package exports."""

from ._binding.c import library as _library
from ._binding.report import Report, ToleranceWarning
from ._checks import (
    Tolerance,
    assert_close,
    assert_gradients,
    assert_model,
    assert_top_k,
    check,
    check_gradients,
    check_model,
    check_top_k,
    register,
    tolerance,
)
from ._kernels.checks import assert_kernel, check_kernel
from ._kernels.precision import set_precision
from ._kernels.report import KernelReport
from ._kernels.saved import load_inputs

__version__: str = _library.tolcal_version().decode()

__all__ = [
    "KernelReport",
    "Report",
    "Tolerance",
    "ToleranceWarning",
    "assert_close",
    "assert_gradients",
    "assert_kernel",
    "assert_model",
    "assert_top_k",
    "check",
    "check_gradients",
    "check_kernel",
    "check_model",
    "check_top_k",
    "load_inputs",
    "register",
    "set_precision",
    "tolerance",
]
