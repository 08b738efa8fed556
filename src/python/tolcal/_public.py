"""What the package exports."""

from ._c import library as _library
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
from ._report import Report, ToleranceWarning

__version__: str = _library.tolcal_version().decode()

__all__ = [
    "Report",
    "Tolerance",
    "ToleranceWarning",
    "assert_close",
    "assert_gradients",
    "assert_top_k",
    "check",
    "check_gradients",
    "check_top_k",
    "register",
    "tolerance",
]
