"""What the package exports."""

from ._binding.c import library as _library
from ._binding.report import Report, ToleranceWarning
from ._checks import (
    Tolerance,
    assert_close,
    assert_gradients,
    assert_top_k,
    check,
    check_gradients,
    check_top_k,
    register,
    tolerance,
)
from ._kernels.checks import assert_kernel, check_kernel
from ._kernels.precision import set_precision
from ._kernels.report import KernelReport

__version__: str = _library.tolcal_version().decode()

__all__ = [
    "KernelReport",
    "Report",
    "Tolerance",
    "ToleranceWarning",
    "assert_close",
    "assert_gradients",
    "assert_kernel",
    "assert_top_k",
    "check",
    "check_gradients",
    "check_kernel",
    "check_top_k",
    "register",
    "set_precision",
    "tolerance",
]
