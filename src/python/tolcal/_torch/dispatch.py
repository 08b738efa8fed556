"""Watching PyTorch's ops without changing what they do."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch.utils._python_dispatch import TorchDispatchMode

AUTOCASTS = {"cpu": DispatchKey.AutocastCPU, "cuda": DispatchKey.AutocastCUDA}


def wraps_tensors(kind: Any) -> bool:
    """Such a subclass turns its ops into ops on plain tensors, which a mode then sees."""
    return kind.__torch_dispatch__ is not Tensor.__torch_dispatch__


@contextmanager
def dispatching_to(mode: TorchDispatchMode) -> Iterator[None]:
    """`with mode` would also set flags that all threads share."""
    torch._C._push_on_torch_dispatch_stack(mode)
    try:
        yield
    finally:
        torch._C._pop_torch_dispatch_stack(None)


def as_if_unwatched(op: Any, args: Any, kwargs: dict[str, Any], below: Any = None) -> Any:
    """Inside a mode, PyTorch switches off all that comes before the mode. But an op's own code may
    need some of it: pinv conjugates lazily, a custom op may multiply under autocast, and a foreach
    op leaves the counting of versions to the ops that it calls.

    With `below`, a set of dispatch keys, the op goes straight to those.
    """
    keys = [DispatchKey.Conjugate, DispatchKey.Negative]
    if op._schema.is_mutable and not op.has_kernel_for_dispatch_key(DispatchKey.ADInplaceOrView):
        keys.append(DispatchKey.ADInplaceOrView)
    if op.namespace != "aten":
        with torch.overrides.enable_reentrant_dispatch():  # the switches, as the caller had them
            on = [key for device, key in AUTOCASTS.items() if torch.is_autocast_enabled(device)]
        keys += [key for key in on if not op.has_kernel_for_dispatch_key(key)]
    excluded = torch._C._dispatch_tls_local_exclude_set()
    for key in keys:
        excluded = excluded.remove(key)
    with torch._C._ForceDispatchKeyGuard(torch._C._dispatch_tls_local_include_set(), excluded):
        return op.redispatch(below, *args, **kwargs) if below else op(*args, **kwargs)
