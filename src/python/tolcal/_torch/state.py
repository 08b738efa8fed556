"""Putting back whatever a function changes. No global is replaced to do so."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import filterfalse
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_buffer_registration_hook
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.overrides import TorchFunctionMode

from .._arrays.held import held_by
from .._arrays.random_state import same_random_numbers
from .._arrays.trees import (
    leaves,
)
from . import private
from .dispatch import dispatching_to, wraps_tensors
from .eager import without_compiling
from .rules import rule_of

# Each changes a tensor without an op.
SETTERS = {
    *(getattr(Tensor, name).__set__ for name in ("data", "grad", "requires_grad")),
    Tensor.requires_grad_,
}


def whole_storage(x: Tensor) -> Tensor:
    """Flat, and with no part in x's history or its count of versions."""
    return torch.empty(0, dtype=x.dtype, device=x.device).set_(x.untyped_storage())


def _restore_tensor(x: Tensor, data: Tensor, grad: Tensor | None, requires_grad: bool) -> None:
    if not x.is_set_to(data) or x.dtype != data.dtype:
        x.data = data
    if x.is_leaf:
        x.grad, x.requires_grad = grad, requires_grad


def _restore_names(names: dict[str, Any], before: dict[str, Any]) -> None:
    for name in names.keys() - before.keys():
        del names[name]
    names.update(before)


def _restore_optimiser(optimiser: Any, state: dict[Any, Any], groups: list[Any]) -> None:
    optimiser.state.clear()
    optimiser.state.update(state)
    for group, before in zip(optimiser.param_groups, groups, strict=False):
        group.update(before)


class Ledger:
    """Is told of each change before it is made, and undoes them all, the last one first."""

    def __init__(self) -> None:
        self.undo = ExitStack()
        self.seen: dict[int, object] = {}
        self.thread = threading.get_ident()
        self.written: set[int] = set()  # the addresses of storages

    def _is_new(self, x: object) -> bool:
        is_new = id(x) not in self.seen
        self.seen[id(x)] = x
        return is_new

    def note_tensor(self, x: Tensor) -> None:
        """Its gradient, and which memory it is a view of."""
        if nn.parameter.is_lazy(x):
            raise ValueError("the reference has a lazy module with no weights yet: run it once")
        is_a_transforms = private.is_a_transforms(x)
        if self._is_new(x) and x.layout == torch.strided and not is_a_transforms:
            with private.without_function_modes(), private.without_dispatch():
                grad = x.grad if x.is_leaf else None
                self.undo.callback(_restore_tensor, x, x.data, grad, x.requires_grad)

    def note_version(self, x: Tensor) -> None:
        if not x.is_inference():
            self.undo.callback(private.set_versions, (x,), (private.version_of(x),))

    def note_write(self, x: Tensor, offsets: Tensor | None = None) -> None:
        """Of all of x, or of those elements of its storage."""
        self.note_version(x)
        self.written.add(x.untyped_storage().data_ptr())
        with torch.inference_mode(False):
            flat = whole_storage(x)
            if offsets is None:
                part = flat.as_strided(x.shape, x.stride(), x.storage_offset())
                self.undo.callback(part.copy_, part.clone())
            else:
                self.undo.callback(flat.__setitem__, offsets, flat[offsets])

    def note_generator(self, generator: torch.Generator) -> None:
        if self._is_new(generator):
            self.undo.callback(generator.set_state, generator.get_state())

    def note_module(self, module: nn.Module) -> None:
        """What its names stand for, since `self.mean = ...` is no op."""
        for part in filter(self._is_new, module.modules()):
            for names in vars(part), *private.tensor_tables(part):
                self.undo.callback(_restore_names, names, dict(names))

    def note_weights(self) -> None:
        """Those of the modules noted so far, for when no mode sees `weight.data = ...`."""
        for module in [x for x in self.seen.values() if isinstance(x, nn.Module)]:
            for x in filterfalse(nn.parameter.is_lazy, module.parameters(recurse=False)):
                self.note_tensor(x)

    def _note_buffer(self, module: nn.Module, name: str, _: object) -> None:
        if threading.get_ident() == self.thread and name in private.tensor_tables(module)[1]:
            self.note_module(module)

    def note_optimiser(self, optimiser: Any, *_: object) -> None:
        if threading.get_ident() == self.thread and self._is_new(optimiser):
            state = {weight: dict(each) for weight, each in optimiser.state.items()}
            groups = [dict(group) for group in optimiser.param_groups]
            self.undo.callback(_restore_optimiser, optimiser, state, groups)

    def note_call(self, op: Any, args: Any, kwargs: dict[str, Any]) -> None:
        """All that an op may change, but for its operands' values."""
        for x in args:
            for each in x if isinstance(x, list) else (x,):
                if isinstance(each, Tensor) and each.requires_grad and each.is_leaf:
                    self.note_tensor(each)
        if kwargs and kwargs.get("generator"):
            self.note_generator(kwargs["generator"])
        if private.is_mutable(op) and torch.Tag.inplace_view in op.tags:
            self.note_version(args[0])
            self.note_tensor(args[0])

    @contextmanager
    def keeping(self, *holders: object) -> Iterator[None]:
        """A generator or a module may change with no op to show it, so `holders` are searched."""
        for _, x in held_by(holders):
            if isinstance(x, nn.Module):
                self.note_module(x)
        with (
            same_random_numbers(*holders),
            self.undo,
            register_optimizer_step_pre_hook(self.note_optimiser),
            register_module_buffer_registration_hook(self._note_buffer),
        ):
            yield

    @contextmanager
    def open(self, *holders: object) -> Iterator[None]:
        """For a call of a reference."""
        with self.keeping(*holders), without_compiling():
            yield


class Setters(TorchFunctionMode):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__()
        self.ledger = ledger

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func in SETTERS:
            self.ledger.note_tensor(args[0])
        return func(*args, **(kwargs or {}))


class _Writes(private.TorchDispatchMode):
    def __init__(self, ledger: Ledger) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.ledger = ledger

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if types and any(map(wraps_tensors, types)):
            return NotImplemented
        self.ledger.note_call(func, args, kwargs)
        schema = (
            private.schema_of(func).arguments if torch.Tag.inplace_view not in func.tags else []
        )
        for i, argument in enumerate(schema):
            is_written = argument.alias_info and argument.alias_info.is_write
            if is_written or argument.name in rule_of(func).updates:
                for x in leaves(args[i] if i < len(args) else kwargs.get(argument.name)):
                    if isinstance(x, Tensor) and x.layout == torch.strided:
                        self.ledger.note_write(x)
        return func(*args, **kwargs)


@contextmanager
def leaving_no_trace(*holders: object) -> Iterator[Ledger]:
    """For a function that is not recorded."""
    ledger = Ledger()
    with ledger.open(*holders), Setters(ledger), dispatching_to(_Writes(ledger)):
        yield ledger
