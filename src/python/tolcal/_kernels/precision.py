"""The words `precision` and `approximation`, which say how far off a kernel may be."""

from numbers import Real
from typing import Any

from .._binding import c
from .._binding.words import word_value

_default: Any = None


def make_precision(precision: Any) -> c.Precision:
    """None stands for the suite's, and "types" for the limit that the arrays' types set."""
    if precision is None:
        precision = _default
    if precision is None or isinstance(precision, str) and precision == "types":
        return c.Precision()
    if isinstance(precision, str) and precision == "reference":
        return c.Precision(reference=True)
    if isinstance(precision, str) and precision.replace(".", "", 1).isdecimal():
        precision = float(precision)
    if isinstance(precision, Real) and not isinstance(precision, bool):
        if not 1 <= float(precision) <= 53:
            raise ValueError(f"precision is {precision} bits; it must be from 1 to 53")
        return c.Precision(bits=float(precision))
    try:
        return c.Precision(dtype=word_value("dtype", precision))
    except ValueError:
        raise ValueError(
            f'precision is {precision!r}; it must be a type, a number of bits or "reference"'
        ) from None


def make_approximation(approximation: Any) -> float:
    is_number = isinstance(approximation, Real) and not isinstance(approximation, bool)
    if approximation is not None and not (is_number and 0 <= approximation <= 0.5):
        raise ValueError(
            f"approximation is {approximation!r}; "
            "it is a fraction of the output's RMS, from 0 to 0.5"
        )
    return float(approximation or 0)


def set_precision(precision: Any) -> Any:
    """Sets `precision` for every call that gives none, and returns the one before, or None."""
    global _default
    if precision is not None:
        make_precision(precision)
    before, _default = _default, precision
    return before
