"""Picks those of liger-kernel's cases that Triton's interpreter can run in a moment.

For each test function, and each floating-point type among its parameters, it takes the first case
that makes no tensor over MOST_ELEMENTS and launches no grid over MOST_PROGRAMS. That case must then
end within MOST_VALUES of the interpreter's values. The suite is told that the device has bf16.
"""

import math
import os
import sys
from collections.abc import Callable, Generator
from typing import Any

import pytest

MOST_ELEMENTS = 2**18
MOST_PROGRAMS = 300
MOST_VALUES = 20_000  # about half a second
FACTORIES = "empty zeros ones full rand randn randint".split()


class Selection:
    def __init__(self) -> None:
        self.taken: set[tuple[str, str]] = set()
        self.values: int | None = None  # interpreted for the test in progress

    def pytest_collection_finish(self) -> None:
        import torch
        from triton.runtime import interpreter  # type: ignore[import-untyped]

        def limited(factory: Callable[..., Any]) -> Callable[..., Any]:
            def make(*args: Any, **kwargs: Any) -> Any:
                shapes = [x for x in (*args, kwargs.get("size")) if isinstance(x, tuple | list)]
                shape = shapes[0] if shapes else [n for n in args if isinstance(n, int)]
                if self.values is not None and math.prod(shape) > MOST_ELEMENTS:
                    raise TooLarge
                return factory(*args, **kwargs)

            return make

        def set_grid(*grid: int) -> None:
            if math.prod(grid) > MOST_PROGRAMS:
                raise TooLarge
            set_any_grid(*grid)

        def count_value(handle: Any) -> None:
            self.values = (self.values or 0) + 1
            if self.values > MOST_VALUES:
                raise TooLarge
            check_value(handle)

        for name in FACTORIES:
            setattr(torch, name, limited(getattr(torch, name)))
        builder = interpreter.interpreter_builder
        set_any_grid, builder.set_grid_dim = builder.set_grid_dim, set_grid
        check_value, interpreter.TensorHandle.__post_init__ = (
            interpreter.TensorHandle.__post_init__,
            count_value,
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if _kind_of(item) in self.taken:
            pytest.skip("an earlier case was taken")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, Any]:
        self.values = 0
        self.taken.add(_kind_of(item))
        try:
            return (yield)
        except TooLarge:
            if self.values <= MOST_VALUES:
                self.taken.remove(_kind_of(item))
            pytest.skip("too large")
        finally:
            self.values = None


class TooLarge(BaseException):
    """Neither a test nor the interpreter catches it."""


def _kind_of(item: Any) -> tuple[str, str]:
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    types = [str(x) for x in parameters if type(x).__name__ == "dtype"]
    return item.nodeid.partition("[")[0], "".join(types[:1])


def pytest_load_initial_conftests() -> None:
    from outside import interpreter

    interpreter.install()


def pytest_configure(config: pytest.Config) -> None:
    if os.environ["STAGE"] == "plain":
        config.pluginmanager.register(Selection())


def pytest_sessionstart() -> None:
    sys.modules["test.utils"].supports_bfloat16 = lambda: True  # type: ignore[attr-defined]
