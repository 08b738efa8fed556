"""The library's appraisal of a test's own atol and rtol."""

import ctypes
from typing import Any

import numpy as np

from .._arrays.kinds import as_output, type_name
from .._binding import c
from .._binding.views import is_tensor, view_of
from .comparison import Glance, Tolerances


def appraise(arrays: dict[str, Any], **fields: Any) -> c.Appraisal:
    """Both are fields of a tolcal_comparison. An array may be None."""
    views = {name: view_of(x) for name, x in arrays.items() if x is not None}
    pointers = {name: ctypes.pointer(view.struct) for name, view in views.items()}
    comparison, appraisal = c.Comparison(**pointers, **fields), c.Appraisal()
    if c.library.tolcal_appraise(ctypes.byref(comparison), ctypes.byref(appraisal)):
        raise ValueError(appraisal.message.decode() or "tolcal ran out of memory")
    return appraisal


def _in_double(x: Any) -> Any:
    return x.detach().cpu().double().numpy() if is_tensor(x) else x.astype(float)


def glance_at(first: Any, second: Any, tolerances: Tolerances | None) -> Glance:
    """The first is taken for the kernel's. Either may be a number, or a list of them."""
    sides = [as_output(first), as_output(second)]
    floats = [x for x in sides if "float" in type_name(x)]
    dtype = type_name(min(floats, key=lambda x: x.dtype.itemsize))
    if len(floats) < 2 or sides[0].shape != sides[1].shape:
        sides = list(np.broadcast_arrays(*map(_in_double, sides)))
    atol, rtol = tolerances or (0, 0)
    a = appraise({"actual": sides[0], "expected": sides[1]}, atol=atol, rtol=rtol)
    resolution, zeros_pass = (a.resolution, a.zeros_pass) if tolerances else (None, None)
    return Glance(dtype, resolution, zeros_pass, a.largest, a.difference, a.has_no_numbers)
