"""The values that enter a test, which a rerun of it puts back."""

import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from .memory import Bits, Place, Storage
from .stack import Stack
from .steps import Origin


@dataclass(eq=False)
class Source:
    """A storage's content as it entered the test: drawn, made from no floats, or from before."""

    storage: Storage
    dtype: torch.dtype
    content: Bits
    time: int  # of the last step that had written it
    origin: Origin

    @property
    def is_given(self) -> bool:
        return self.origin in (Origin.GIVEN, Origin.OUTSIDE)

    @property
    def is_derived(self) -> bool:
        """The test computed it, and will do so again."""
        return self.origin in (Origin.OP, Origin.OUTSIDE)


# A rerun knows a source by the calls that led to it, its type and size, and how many came before.
SourceKey = tuple[Hashable, int]
Substitute = Callable[[SourceKey, torch.UntypedStorage, bool], None]  # and whether it is given


class Sources:
    def __init__(self, substitute: Substitute | None = None) -> None:
        """`substitute` may overwrite each source before it is logged."""
        self.substitute = substitute
        self.begin_call(())

    def begin_call(self, made: Iterable[Storage]) -> None:
        """Whatever the fixtures have made is a source from here on."""
        self.found: dict[SourceKey, Source] = {}
        self.sites: Counter[Hashable] = Counter()
        self.unmet = set(made)
        self.gradients: dict[int, tuple[weakref.ref[Tensor], Tensor | None]] = {}

    def note_gradient(self, x: Tensor) -> None:
        if x.requires_grad and x.is_leaf and id(x) not in self.gradients:
            self.gradients[id(x)] = weakref.ref(x), x.grad

    def key_of(self, x: Tensor, stack: Stack, kind: str) -> SourceKey:
        """Gives a rerun its chance to overwrite x."""
        live = x.untyped_storage()
        site = (stack.calls, kind, x.dtype, live.nbytes())
        self.sites[site] += 1
        key = site, self.sites[site]
        if self.substitute:
            self.substitute(key, live, kind == "given")
        return key

    def keep(self, key: SourceKey, x: Place, origin: Origin) -> None:
        storage = x.storage
        storage.is_shadow_shared = True
        self.found[key] = Source(storage, x.dtype, storage.shadow, storage.written_at, origin)
