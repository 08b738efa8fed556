"""Watching PyTorch's ops without changing what they do."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from . import private

KEYS = private.DispatchKey
AUTOCASTS = {
    "cpu": KEYS.AutocastCPU,
    "cuda": KEYS.AutocastCUDA,
    "xpu": KEYS.AutocastXPU,
    "mps": KEYS.AutocastMPS,
}


def wraps_tensors(kind: Any) -> bool:
    """Such a subclass turns its ops into ops on plain tensors, which a mode then sees."""
    return kind.__torch_dispatch__ is not Tensor.__torch_dispatch__


def leave(mode: private.TorchDispatchMode) -> None:
    if private.dispatch_modes()[-1:] == [mode]:
        private.pop_mode()


@contextmanager
def dispatching_to(mode: private.TorchDispatchMode) -> Iterator[None]:
    """`with mode` would also set flags that all threads share."""
    private.push_mode(mode)
    try:
        yield
    finally:
        leave(mode)


def as_if_unwatched(op: Any, args: Any, kwargs: dict[str, Any], below: Any = None) -> Any:
    """Inside a mode, PyTorch switches off all that comes before the mode. But an op's own code may
    need some of it: pinv conjugates lazily, a custom op may multiply under autocast, and a foreach
    op leaves the counting of versions to the ops that it calls.

    With `below`, a set of dispatch keys, the op goes straight to those.
    """
    keys = [KEYS.Conjugate, KEYS.Negative]
    if private.is_mutable(op) and not op.has_kernel_for_dispatch_key(KEYS.ADInplaceOrView):
        keys.append(KEYS.ADInplaceOrView)
    if op.namespace != "aten":
        with torch.overrides.enable_reentrant_dispatch():  # the switches, as the caller had them
            switches = AUTOCASTS | {private.name_of_added_device(): KEYS.AutocastPrivateUse1}
            on = [key for device, key in switches.items() if torch.is_autocast_enabled(device)]
        keys += [key for key in on if not op.has_kernel_for_dispatch_key(key)]
    excluded = private.excluded_keys()
    for key in keys:
        excluded = excluded.remove(key)
    with private.with_keys(private.included_keys(), excluded):
        return op.redispatch(below, *args, **kwargs) if below else op(*args, **kwargs)
