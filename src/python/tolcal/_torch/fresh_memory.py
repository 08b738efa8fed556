"""What a kernel gets from torch.empty and the like: NaN, with a guard zone after it."""

import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, UntypedStorage

from .._arrays.copies import Layout, fill_pattern, guard_bytes
from .._arrays.trees import leaves
from . import private
from .dispatch import as_if_unwatched, dispatching_to, leave, wraps_tensors

UNSET = "empty empty_like empty_strided empty_permuted new_empty new_empty_strided".split()
FILLED = "zeros zeros_like new_zeros ones ones_like new_ones full full_like new_full".split()


def _bytes_of(storage: UntypedStorage) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def _poison_byte(dtype: torch.dtype, pattern: int) -> int:
    """NaN. An integer has none, so it is large, and differs from one call to the next."""
    if dtype.is_floating_point or dtype.is_complex:
        return 0x80 if str(dtype).endswith("fnuz") else 0xFF
    return 1 - pattern if dtype == torch.bool else 0x7F - pattern


class FreshMemory(private.TorchDispatchMode):
    """It changes no flag of PyTorch's, so the kernel takes the path that it always does."""

    supports_higher_order_operators = True

    def __init__(self, pattern: int, is_guarded: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.pattern, self.is_guarded = pattern, is_guarded
        self.sizes: weakref.WeakKeyDictionary[UntypedStorage, tuple[int, int]] = (
            weakref.WeakKeyDictionary()
        )

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Under any other mode, torch.compile falls back on eager ops."""
        return True

    @contextmanager
    def watching(self) -> Iterator[None]:
        """An older PyTorch cannot compile under any mode, so there it ends at compiled code."""
        with ExitStack() as undo:
            if not hasattr(private.TorchDispatchMode, "ignore_compile_internals"):
                undo.enter_context(private.entering_compiled_code(lambda: leave(self)))
            undo.enter_context(dispatching_to(self))
            yield

    def _prepare(self, y: Tensor, is_unset: bool) -> None:
        storage = y.untyped_storage()
        size = storage.nbytes()
        if is_unset:
            _bytes_of(storage).fill_(_poison_byte(y.dtype, self.pattern))
        if self.is_guarded and storage.resizable():
            storage.resize_(size + guard_bytes(Layout.of(y).strides))
            fill_pattern(_bytes_of(storage)[size:], True, self.pattern)
            self.sizes[storage] = size, storage.nbytes()

    def _call_inside(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """A custom op allocates in its own body, where a mode is normally off."""
        tensors = [x for x in leaves((args, kwargs)) if isinstance(x, Tensor)]
        if not tensors or any(wraps_tensors(type(x)) for x in tensors):
            return as_if_unwatched(op, args, kwargs)
        keys = private.keys_of(tensors[0])
        for x in tensors:
            keys = keys | private.keys_of(x)
        below = keys & private.keys_after(private.DispatchKey.Python)
        with dispatching_to(self):
            return as_if_unwatched(op, args, kwargs, below)

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if isinstance(func, private.HigherOrderOperator):
            return func(*args, **kwargs)
        if func.namespace not in ("aten", "prims", "prim"):
            return self._call_inside(func, args, kwargs)
        y, name = as_if_unwatched(func, args, kwargs), func.overloadpacket.__name__
        if name in UNSET or name in FILLED:
            is_real = type(y) is Tensor and y.layout == torch.strided and not y.is_meta
            if is_real and y.numel() and "out" not in kwargs:
                self._prepare(y, name in UNSET)
        return y

    def has_overrun(self, y: Any) -> bool:
        """Whether something has written past the end of this output."""
        if type(y) is not Tensor or y.layout != torch.strided:
            return False
        storage = y.untyped_storage()
        size, whole = self.sizes.get(storage, (0, 0))
        has_grown = Layout.of(y).span[1] > storage.data_ptr() + size or storage.nbytes() != whole
        if not size or has_grown:
            return False
        guard = _bytes_of(storage)[size:]
        expected = torch.empty_like(guard)
        fill_pattern(expected, True, self.pattern)
        return not guard.equal(expected)
