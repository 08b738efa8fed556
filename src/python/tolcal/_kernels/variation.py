"""From the words `vary`, `without` and `seconds` to the library's request for variants."""

import ctypes
import math
from collections.abc import Iterable
from typing import Any

from .._binding import c

USUAL_FACTORS = (4.0, 32.0, 1 / 8, 1 / 128)  # those of vary=True, which `scale` begins with too
KINDS = {
    c.library.tolcal_variant_kind_name(1 << i).decode(): 1 << i
    for i in range(c.VARY_ALL.bit_length())
}


def _listed(words: Any) -> list[Any]:
    return list(words) if isinstance(words, Iterable) and not isinstance(words, str) else [words]


def _bits_of(names: Iterable[Any]) -> int:
    bits = 0
    for name in names:
        if name != "all" and name not in KINDS:
            raise ValueError(
                f'{name!r} is no kind of variant; there are {", ".join(KINDS)} and "all"'
            )
        bits |= KINDS.get(name, c.VARY_ALL)
    return bits


def make_variation(vary: Any, without: Any, seconds: float | None) -> c.Variation:
    if isinstance(vary, bool) or vary is None:
        vary = USUAL_FACTORS if vary else ()
    factors = [float(one) for one in _listed(vary) if not isinstance(one, str)]
    if not all(map(math.isfinite, factors)):
        raise ValueError(f"vary is {vary!r}; its factors must be finite")
    if seconds is not None and not seconds > 0:
        raise ValueError(f"seconds is {seconds}; a time budget must be positive")
    kinds = _bits_of(one for one in _listed(vary) if isinstance(one, str))
    return c.Variation(
        kinds=kinds & ~_bits_of(_listed(without)),
        factors=c.array_of(ctypes.c_double, factors),
        factor_count=len(factors),
        seconds=seconds or 0,
    )
