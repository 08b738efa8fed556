"""Seeing each launch of a Triton kernel, as a call that can be made again."""

import copy
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch import Tensor

from .intercept import intercepting, uncompiled
from .stack import is_in

__tracebackhide__ = True

# The module, the class and the method of each way to launch one.
LAUNCHERS = (
    ("triton.runtime.jit", "JITFunction", "run"),
    ("triton.runtime.interpreter", "GridExecutor", "__call__"),
    ("triton.runtime.autotuner", "Autotuner", "run"),
)

# It is given the kernel's name, a function that launches it, and that function's arguments.
OnLaunch = Callable[[str, Callable[..., Any], Any, Any], Any]


def tensors_in(tree: Any) -> list[Tensor]:
    if isinstance(tree, Tensor):
        return [tree]
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, list | tuple):
        return [x for branch in tree for x in tensors_in(branch)]
    # Triton's descriptors and its reinterpreted tensors keep theirs in `base`.
    if type(tree).__module__.startswith("triton"):
        return tensors_in(getattr(tree, "base", None))
    return []


class _Launch:
    """A grid may be a function that holds tensors. After the first launch only its value is
    kept."""

    def __init__(self, method: Callable[..., Any], launcher: Any, grid: Any) -> None:
        self.method, self.launcher = method, launcher
        self.is_own_grid = grid is None  # the interpreter's executor holds it
        if self.is_own_grid:
            self.launcher, grid = copy.copy(launcher), launcher.grid
        self.grid = grid
        self.storages: list[Any] = []

    def keep_alive(self, arguments: Any) -> None:
        """The interpreter leaves its storages in a reference cycle. When Python collects that, an
        older PyTorch drops the weak references to them, though their tensors live on."""
        self.storages = [x.untyped_storage() for x in tensors_in(arguments) if x.is_cpu]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = self.grid

        def noting(meta: Any) -> Any:
            self.grid = given(meta)
            return self.grid

        grid = noting if callable(given) else given
        if not self.is_own_grid:
            return self.method(self.launcher, *args, grid=grid, **kwargs)
        self.launcher.grid = grid
        try:
            return self.method(self.launcher, *args, **kwargs)
        finally:
            self.launcher.grid = None


@contextmanager
def seeing_launches(on_launch: OnLaunch) -> Iterator[None]:
    @uncompiled
    def hook(method: Callable[..., Any], launcher: Any, /, *args: Any, **kwargs: Any) -> Any:
        kernel = launcher
        while hasattr(kernel, "fn"):
            kernel = kernel.fn
        path = getattr(getattr(kernel, "__code__", None), "co_filename", "")
        if kwargs.get("warmup") or is_in("torch", path):  # some of PyTorch's ops are in Triton
            return method(launcher, *args, **kwargs)
        grid = None if hasattr(launcher, "grid") else kwargs.pop("grid")
        name = f"the Triton kernel {getattr(kernel, '__name__', '')}"
        launch = _Launch(method, launcher, grid)
        launch.keep_alive((args, kwargs))
        return on_launch(name, launch, args, kwargs)

    with ExitStack() as undo:
        for module, kind, method in (each for each in LAUNCHERS if each[0] in sys.modules):
            function = getattr(getattr(sys.modules[module], kind), method)
            undo.enter_context(intercepting(function, hook))
        yield
