"""Which storage of the tape each tensor's memory is, as the function runs."""

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from .._rerun.tape import Place, Storage, Tape
from . import private
from .state import whole_storage


def fills_its_storage(x: Tensor) -> bool:
    """Elements that overlap cannot be written to, so counting them is enough."""
    return x.numel() * x.itemsize == x.untyped_storage().nbytes() and not x.storage_offset()


class Memory:
    def __init__(self, tape: Tape, device: torch.device | None) -> None:
        """`device` is where the tape is to be played, if not where each tensor is."""
        self.tape, self.device = tape, device
        # A weak reference frees the values, but keeps its key from being used again.
        self.storages: dict[int, tuple[Storage, StorageWeakRef]] = {}
        self.made: set[int] = set()  # by the function, so that writing to it changes nothing else
        self.borrowed: list[Tensor] = []  # whose memory the tape's given values are
        self.stands_for = torch.device("cpu")  # the device of tensors that have only a shape

    def _new_storage(self, x: Tensor) -> Storage:
        if x.layout != torch.strided or x.is_nested or x.is_quantized:
            raise NotImplementedError("tolcal does not rerun sparse, nested or quantized tensors")
        if x.is_complex():
            raise NotImplementedError(
                "tolcal can only make, index and multiply complex tensors, and view them as real"
            )
        device = self.device or (self.stands_for if x.is_meta else x.device)
        return Storage(x.dtype, x.untyped_storage().nbytes() // x.itemsize, device)

    def bind(self, x: Tensor, storage: Storage) -> None:
        memory = x.untyped_storage()
        self.storages[private.identity_of(memory)] = storage, StorageWeakRef(memory)

    def storage_of(self, x: Tensor) -> Storage | None:
        is_plain = x.layout == torch.strided and not x.is_nested and not x.is_complex()
        known = self.storages.get(private.identity_of(x.untyped_storage())) if is_plain else None
        return known[0] if known else None

    def is_the_functions(self, x: Tensor) -> bool:
        return private.identity_of(x.untyped_storage()) in self.made

    def place_of(self, x: Tensor) -> Place:
        """Memory that no recorded op made is given."""
        storage = self.storage_of(x)
        if storage is None:
            storage = self._new_storage(x)
            self.bind(x, storage)
            self.tape.given[storage] = whole_storage(x)
            self.borrowed.append(x)
        return Place(storage, tuple(x.shape), x.stride(), int(x.storage_offset()), x.dtype)

    def renew(self, x: Tensor) -> Place:
        """From now on, x's memory holds values that it did not."""
        storage = self._new_storage(x)
        self.bind(x, storage)
        return Place(storage, tuple(x.shape), x.stride(), int(x.storage_offset()), x.dtype)

    def note_made(self, x: Tensor) -> None:
        self.made.add(private.identity_of(x.untyped_storage()))

    def place_of_result(self, y: Tensor) -> Place:
        place = self.renew(y)
        self.note_made(y)
        return place
