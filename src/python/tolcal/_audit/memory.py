"""Where a tensor lies, and copies of its bits.

Copies are NumPy arrays on the host. So they take no memory on a device, which a test may be
measuring, and PyTorch does not see them being made.
"""

import ctypes
import math
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, UntypedStorage

from .._torch import private

Bits = NDArray[Any]
COMPARED_AT_ONCE = 1 << 16


@dataclass(eq=False)
class Storage:
    """One of PyTorch's storages. Times count the log's steps."""

    device: torch.device
    live: Any  # a weak reference to it
    shadow: Bits  # its bytes, as the logged steps left them
    written_at: int
    freed_at: float = math.inf
    is_blank: bool = False  # allocated, and not yet written
    is_shadow_shared: bool = True  # with the record of a write, so copy it before changing it


@dataclass(frozen=True)
class Place:
    storage: Storage
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    is_conjugate: bool = False

    @staticmethod
    def whole(storage: Storage, dtype: torch.dtype) -> "Place":
        return Place(storage, dtype, (storage.shadow.size // dtype.itemsize,), (1,), 0)

    @cached_property
    def count(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def span(self) -> int:
        """The elements from its first to its last."""
        if not self.count:
            return 0
        return 1 + sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True))

    @property
    def is_whole(self) -> bool:
        return self.count == self.span == self.storage.shadow.size // self.dtype.itemsize

    @property
    def is_float(self) -> bool:
        return self.dtype.is_floating_point or self.dtype.is_complex

    def within(self, memory: Bits, first: int = 0) -> Bits:
        """Its elements, as unsigned integers, in bytes that start at the element `first`."""
        size = self.dtype.itemsize
        kind = f"u{size}" if size <= 8 else f"V{size}"
        if not self.count:
            return np.empty(self.shape, kind)
        strides = tuple(stride * size for stride in self.strides)
        return np.ndarray(self.shape, kind, memory, (self.offset - first) * size, strides)

    def now(self) -> Bits:
        """Its present bits, which may be the live memory itself."""
        size = self.dtype.itemsize
        memory = bytes_of(self.storage.live(), self.offset * size, self.span * size)
        return self.within(memory, self.offset)


@dataclass(eq=False)
class Value:
    """What a place held at some time."""

    place: Place
    bits: Bits
    time: int

    @cached_property
    def digest(self) -> tuple[torch.dtype, int, int]:
        """Equal for a value and its clones."""
        return self.place.dtype, self.bits.size, zlib.crc32(self.bits.ravel("K").data)

    def tensor(self) -> Tensor:
        """A copy on the host, with its axes in the same order in memory."""
        size = self.place.dtype.itemsize
        copy = np.array(self.bits, order="K")
        flat = torch.from_numpy(copy.ravel("K").view(np.uint8)).clone()
        if not copy.size:
            return torch.empty(copy.shape, dtype=self.place.dtype, device="cpu")
        x = flat.view(self.place.dtype).as_strided(copy.shape, [s // size for s in copy.strides])
        return x.conj() if self.place.is_conjugate else x


def is_plain(x: Tensor) -> bool:
    """Whether its values are an array of numbers in one storage."""
    has_own_dispatch = type(x).__torch_dispatch__ is not Tensor.__torch_dispatch__
    if has_own_dispatch or x.layout != torch.strided or x.is_meta or x.is_nested:
        return False
    if x.is_quantized or x.is_neg() or private.is_symbolic_zero(x):
        return False
    return not (private.is_a_transforms(x) or private.is_functional(x))


def are_equal(x: Bits, y: Bits) -> bool:
    """Of one shape. It needs little memory, however large they are."""
    if x.size <= COMPARED_AT_ONCE:
        return x.tobytes() == y.tobytes()
    pieces = np.nditer([x, y], ["external_loop", "buffered"], buffersize=COMPARED_AT_ONCE)
    return all(np.array_equal(pair[0], pair[1]) for pair in pieces)


def _as_tensor(storage: UntypedStorage) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)


def bytes_of(storage: UntypedStorage, start: int, count: int) -> Bits:
    """On the host this is the live memory. `numpy()` would stop the storage from being resized."""
    if not count:
        return np.empty(0, np.uint8)
    if start + count > storage.nbytes():
        raise ValueError("a tensor reaches past the end of its storage")
    if storage.device.type != "cpu":
        return _as_tensor(storage)[start : start + count].cpu().numpy()
    memory = (ctypes.c_ubyte * count).from_address(storage.data_ptr() + start)
    return np.frombuffer(memory, np.uint8)


def all_bytes_of(storage: UntypedStorage) -> Bits:
    memory = bytes_of(storage, 0, storage.nbytes())
    return memory.copy() if storage.device.type == "cpu" else memory


def overwrite(storage: UntypedStorage, content: Bits) -> None:
    """Autograd does not notice this. Memory that is mapped read-only raises OSError."""
    if storage.device.type != "cpu":
        _as_tensor(storage).copy_(torch.from_numpy(content))
        return
    memory = bytes_of(storage, 0, storage.nbytes())
    with open("/dev/zero", "rb", buffering=0) as zeros:
        zeros.readinto(memory[:1].data)  # where a store would crash, a system call fails
    memory[:] = content


def rms(x: Tensor) -> float:
    """NaN and infinities count as 0."""
    wide = x.to(torch.complex128 if x.is_complex() else torch.float64)
    return float(wide.abs().nan_to_num(0, 0, 0).square().mean().sqrt())


def may_be_addresses(content: Bits, dtype: torch.dtype) -> bool:
    """A kernel may be given a table of pointers, which is good for one run only."""
    return dtype in (torch.int64, torch.uint64) and bool((content.view(np.int64) >= 2**32).any())
