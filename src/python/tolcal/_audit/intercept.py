"""Standing in for a Python function, wherever it has been imported to; or for a method."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial, update_wrapper
from types import CodeType, FunctionType
from typing import Any, TypeVar

T = TypeVar("T")

# A function's new code must name as many free variables as its closure has.
TRAMPOLINE = """
def enclose({names}):
    def intercepted(*args, tolcal_hook, **kwargs):
        __tracebackhide__ = True
        if False:
            [{names}]
        return tolcal_hook(*args, **kwargs)
    return intercepted
"""


@cache
def _trampoline(free_variables: int) -> CodeType:
    names = ", ".join(f"v{i}" for i in range(free_variables))
    scope: dict[str, Any] = {}
    exec(compile(TRAMPOLINE.format(names=names), "<tolcal>", "exec"), scope)
    code: CodeType = scope["enclose"](*range(free_variables)).__code__
    return code


@contextmanager
def intercepting(function: Any, hook: Callable[..., Any]) -> Iterator[None]:
    """Calls of `function` go to `hook(original, *args, **kwargs)`.

    The function's code is replaced, and not a name for it, since suites bind it in many ways:
    `from torch.testing import assert_close`, `partial(assert_close, rtol=0)`, a default argument.
    """
    code, keywords, attributes = function.__code__, function.__kwdefaults__, dict(vars(function))
    original = FunctionType(
        code, function.__globals__, None, function.__defaults__, function.__closure__
    )
    original.__kwdefaults__ = keywords
    update_wrapper(original, function)
    del original.__wrapped__  # type: ignore[attr-defined]
    vars(original).update(attributes)
    function.__kwdefaults__ = {"tolcal_hook": partial(hook, original)}
    function.__code__ = _trampoline(len(code.co_freevars))
    function.__wrapped__ = original  # for inspect.signature
    try:
        yield
    finally:
        function.__code__, function.__kwdefaults__ = code, keywords
        del function.__wrapped__
        vars(function).update(attributes)


class WatchedMethod:
    """Stands in for a built-in method, and shows `hook` each object on which it is looked up. What
    the lookup gives is the real method, which torch.compile knows by its identity."""

    def __init__(self, method: Any, hook: Callable[[Any], None]) -> None:
        self.method, self.hook = method, hook

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is not None:
            self.hook(instance)
        return self.method.__get__(instance, owner)


@contextmanager
def replacing(owner: Any, name: str, value: Any) -> Iterator[None]:
    """For what has no code to replace. A class may only inherit the attribute."""
    own = vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if own is None:
            delattr(owner, name)
        else:
            setattr(owner, name, own)


def uncompiled(function: Callable[..., T]) -> Callable[..., T]:
    """torch.compiler.disable, but with no frame of its own in a test's traceback."""
    compiler = getattr(sys.modules.get("torch"), "compiler", None)
    if compiler is None:
        return function
    disabled: Callable[..., T] = compiler.disable(function)

    def call(*args: Any, **kwargs: Any) -> T:
        __tracebackhide__ = True
        return (disabled if compiler.is_compiling() else function)(*args, **kwargs)

    return call
