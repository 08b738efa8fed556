"""From keywords to a spec."""

import ctypes
import operator
import os
from collections.abc import Mapping
from typing import Any

from . import c
from .profiles import find_profile

FIELDS: dict[str, Any] = {field[0]: field[1] for field in c.Spec._fields_}


def word_value(field: str, word: object) -> int:
    """A word may be text, or a NumPy or PyTorch type."""
    text = getattr(word, "__name__", str(word)).removeprefix("torch.")
    value: int = c.library.tolcal_word_value(field.encode(), text.encode())
    if value < 0 or "\0" in text:
        raise ValueError(f"tolcal knows no {field} {text!r}")
    return value


def whole_number(name: str, value: Any) -> int:
    number = operator.index(value)
    if not 0 <= number < 2**63:
        raise ValueError(f"{name} is {number}; it must be from 0 to 2^63")
    return number


def _names_own_op(word: object) -> bool:
    """An op that tolcal does not know may be one that the profile has a table for."""
    if not isinstance(word, str) or not word.isidentifier():
        return False
    return bool(c.library.tolcal_word_value(b"op", word.encode()) < 0)


def make_spec(words: Mapping[str, Any]) -> c.Spec:
    spec = c.Spec()
    for name, value in words.items():
        kind = FIELDS.get(name)
        if kind is None:
            raise TypeError(
                f"tolcal knows no word {name!r}. If it is an argument of the reference, pass "
                f"kwargs={{{name!r}: ...}}. The words of a query are {', '.join(FIELDS)}."
            )
        if value is None:
            continue
        if name == "profile":
            value = find_profile(os.fspath(value))
        elif name == "own_op" or (name == "op" and _names_own_op(value)):
            name, value = "own_op", value.encode()
        elif kind is ctypes.c_int:
            value = word_value(name, value)
        elif kind is ctypes.c_int64:
            value = whole_number(name, value)
        elif kind is c.Number:
            value = c.Number(True, float(value))
        setattr(spec, name, value)
    return spec
