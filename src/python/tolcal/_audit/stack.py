"""Which of the project's code is running."""

import inspect
import os
import sys
import sysconfig
from collections.abc import Iterator
from enum import Enum, auto
from types import CodeType, FrameType
from typing import NamedTuple


class Role(Enum):
    PROJECT = auto()
    AUTOGRAD = auto()  # the project's too: a method of an autograd function
    LIBRARY = auto()
    PYTEST = auto()
    CHECK = auto()  # one of tolcal's own, which a test calls
    COMPILED = auto()


WRAPPERS = {Role.AUTOGRAD: "an autograd function", Role.COMPILED: "a compiled function"}
LIBRARIES = "torch", "numpy", "jax", "chex", "pluggy"
METHODS = "forward", "backward", "vjp", "jvp"


class Call(NamedTuple):
    code: CodeType
    line: int


class Stack(NamedTuple):
    calls: tuple[Call, ...]  # the project's, from the test inwards
    wrapper: str | None  # what PyTorch was running them as
    is_in_check: bool


def is_in(package: str, path: str) -> bool:
    own = getattr(sys.modules.get(package), "__file__", None)
    return own is not None and path.startswith(os.path.dirname(own) + os.sep)


def _is_of_a_function(code: CodeType, kind: type) -> bool:
    """Function.apply may be written in C, and have no frame to know it by."""
    method = vars(kind).get(code.co_name)
    if method and getattr(inspect.unwrap(method), "__code__", None) is code:
        return True
    subclasses: list[type] = type.__subclasses__(kind)
    return any(_is_of_a_function(code, each) for each in subclasses)


def _find_role(code: CodeType) -> Role:
    path, name = code.co_filename, code.co_name
    if is_in("_pytest", path):
        return Role.PYTEST
    if is_in("tolcal", path):
        return Role.LIBRARY if is_in(__package__, path) else Role.CHECK
    if is_in("torch", path) and name == "compile_wrapper":
        return Role.COMPILED
    if name in ("<genexpr>", "<listcomp>", "<dictcomp>"):  # part of the function around it
        return Role.LIBRARY
    is_standard = path.startswith(sysconfig.get_path("stdlib")) and "-packages" not in path
    if is_standard or path.startswith("<") or any(is_in(each, path) for each in LIBRARIES):
        return Role.LIBRARY
    torch = sys.modules.get("torch")
    if name in METHODS and torch and _is_of_a_function(code, torch.autograd.Function):
        return Role.AUTOGRAD
    return Role.PROJECT


_roles: dict[int, tuple[Role, CodeType]] = {}  # by id, since a code object is slow to hash


def role_of(code: CodeType) -> Role:
    if id(code) not in _roles:
        _roles[id(code)] = _find_role(code), code
    return _roles[id(code)][0]


def frames() -> Iterator[tuple[FrameType, Role]]:
    """From the innermost out to the test's."""
    frame: FrameType | None = sys._getframe(1)
    while frame and (role := role_of(frame.f_code)) is not Role.PYTEST:
        yield frame, role
        frame = frame.f_back


def project_frames() -> list[FrameType]:
    return [frame for frame, role in frames() if role in (Role.PROJECT, Role.AUTOGRAD)]


def current() -> Stack:
    calls, wrapper = [], None
    for frame, role in frames():
        if role is Role.LIBRARY:
            continue
        if role is Role.CHECK:
            return Stack((), None, True)
        if role is not Role.COMPILED:
            calls.append(Call(frame.f_code, frame.f_lineno))
        if role is not Role.PROJECT:
            wrapper = WRAPPERS[role]
    return Stack(tuple(reversed(calls)), wrapper, False)


def beyond(stack: Stack, outer: Stack) -> tuple[Call, ...]:
    """The calls that `stack` had made from the functions that `outer` is in, or from a fixture."""
    shared = 0
    for own, other in zip(stack.calls, outer.calls, strict=False):
        if own.code is not other.code:
            break
        shared += 1
    return stack.calls[max(shared, 1) :]
