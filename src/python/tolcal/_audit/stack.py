"""Which of the project's code is running."""

import os
import sys
import sysconfig
from enum import Enum, auto
from functools import cache
from types import CodeType, FrameType
from typing import NamedTuple

import _pytest
import numpy
import torch


class Role(Enum):
    PROJECT = auto()
    LIBRARY = auto()
    PYTEST = auto()
    CHECK = auto()  # one of tolcal's own, which a test calls
    AUTOGRAD = auto()
    COMPILED = auto()


WRAPPERS = {Role.AUTOGRAD: "an autograd function", Role.COMPILED: "a compiled function"}


class Call(NamedTuple):
    code: CodeType
    line: int


class Stack(NamedTuple):
    calls: tuple[Call, ...]  # the project's, from the test inwards
    wrapper: str | None  # what PyTorch was running them as
    is_in_check: bool


def _folder_of(path: str | None) -> str:
    return os.path.dirname(path or "") + os.sep


AUDIT = _folder_of(__file__)
TOLCAL = _folder_of(os.path.dirname(__file__))
TORCH = _folder_of(torch.__file__)


@cache
def role_of(path: str, name: str) -> Role:
    if path.startswith(_folder_of(_pytest.__file__)):
        return Role.PYTEST
    if path.startswith(TOLCAL) and not path.startswith(AUDIT):
        return Role.CHECK
    if path == TORCH + os.path.join("autograd", "function.py") and name.startswith("apply"):
        return Role.AUTOGRAD
    if path.startswith(TORCH) and name == "compile_wrapper":
        return Role.COMPILED
    if name in ("<genexpr>", "<listcomp>", "<dictcomp>"):  # part of the function around it
        return Role.LIBRARY
    is_standard = path.startswith(sysconfig.get_path("stdlib")) and "-packages" not in path
    if is_standard or path.startswith((AUDIT, TORCH, _folder_of(numpy.__file__), "<")):
        return Role.LIBRARY
    return Role.PROJECT


def current() -> Stack:
    calls, wrapper = [], None
    frame: FrameType | None = sys._getframe(1)
    while frame:
        role = role_of(frame.f_code.co_filename, frame.f_code.co_name)
        if role is Role.PYTEST:
            break
        if role is Role.CHECK:
            return Stack((), None, True)
        if role is Role.PROJECT:
            calls.append(Call(frame.f_code, frame.f_lineno))
        elif role is not Role.LIBRARY:
            wrapper = WRAPPERS[role]
        frame = frame.f_back
    return Stack(tuple(reversed(calls)), wrapper, False)


def beyond(stack: Stack, outer: Stack) -> tuple[Call, ...]:
    """The calls that `stack` had made from the functions that `outer` is in, or from a fixture."""
    shared = 0
    for own, other in zip(stack.calls, outer.calls, strict=False):
        if own.code is not other.code:
            break
        shared += 1
    return stack.calls[max(shared, 1) :]
