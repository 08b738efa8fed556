"""The library's appraisal of a test's own atol and rtol."""

import ctypes
from typing import Any

from .._binding import c
from .._binding.views import view_of


def appraise(arrays: dict[str, Any], **fields: Any) -> c.Appraisal:
    """Both are fields of a tolcal_comparison. An array may be None."""
    views = {name: view_of(x) for name, x in arrays.items() if x is not None}
    pointers = {name: ctypes.pointer(view.struct) for name, view in views.items()}
    comparison, appraisal = c.Comparison(**pointers, **fields), c.Appraisal()
    if c.library.tolcal_appraise(ctypes.byref(comparison), ctypes.byref(appraisal)):
        raise ValueError(appraisal.message.decode() or "tolcal ran out of memory")
    return appraisal
