"""A kernel with its formula, and the mistakes that are planted in it."""

import ast
import importlib
import importlib.util
import inspect
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor

F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()


@dataclass(frozen=True)
class Mistake:
    """An edit of a module's source."""

    name: str
    module: str
    old: str
    new: str

    @cache  # noqa: B019 - there are few, and they live as long as the run
    def _edited_functions(self) -> dict[str, Any]:
        """Triton reads a kernel's source from its file, so the edited module needs one."""
        source = inspect.getsource(importlib.import_module(self.module))
        edited = source.replace(self.old, self.new)
        name = f"{self.module}_{zlib.crc32(edited.encode()):x}"
        path = Path(_scratch().name, f"{name}.py")
        path.write_text(edited)
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        lines = source.splitlines()
        functions = {
            node.name: getattr(module, node.name)
            for node in ast.parse(source).body
            if isinstance(node, ast.FunctionDef)
            and self.old in "\n".join(lines[node.lineno : node.end_lineno])
        }
        if not functions:
            raise ValueError(f"no function of {self.module} has {self.old!r}")
        return functions

    @contextmanager
    def planted(self) -> Iterator[None]:
        """In its own module, and in each of the package's that has imported the function."""
        home, package = importlib.import_module(self.module), self.module.split(".")[0]
        edited = self._edited_functions()
        users = [module for name, module in sys.modules.items() if name.startswith(package)]
        with ExitStack() as stack:
            for name, function in edited.items():
                for user in [m for m in users if vars(m).get(name) is vars(home)[name]]:
                    stack.enter_context(mock.patch.object(user, name, function))
            yield


def edits(module: str, *rows: tuple[str, str, str]) -> list[Mistake]:
    return [Mistake(name, module, old, new) for name, old, new in rows]


@dataclass(frozen=True)
class Draw:
    """Seeded inputs, which are the same on any device."""

    dtype: torch.dtype
    device: str
    generator: torch.Generator = field(repr=False)

    def wide(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator).to(self.device)

    def normal(self, *shape: int, scale: float = 1, mean: float = 0) -> Tensor:
        return self.trained(self.wide(*shape) * scale + mean)

    def trained(self, x: Tensor) -> Tensor:
        return x.to(self.dtype).requires_grad_()

    def classes(self, count: int, rows: int) -> Tensor:
        return torch.randint(count, (rows,), generator=self.generator).to(self.device)


@dataclass(frozen=True)
class Case:
    """`formula` is the textbook's, in whatever types it is given."""

    kernel: Callable[..., Any]
    formula: Callable[..., Any]
    inputs: tuple[Tensor, ...]
    mistakes: Sequence[Mistake]

    def reference(self, *inputs: Tensor) -> Any:
        """As both projects' tests have it: the inputs are upcast, and the result is cast back."""
        results = self.formula(*(x.float() if x.is_floating_point() else x for x in inputs))
        if isinstance(results, Tensor):
            return results.to(inputs[0].dtype)
        return tuple(y.to(inputs[0].dtype) for y in results)


Family = Callable[[Draw], Case]
