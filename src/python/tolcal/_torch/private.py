"""Every name of PyTorch's that is not public. If one has gone, this says which, and in what version."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

SUPPORTED = "2.7 to 2.16"


def find(name: str) -> Any:
    """By its dotted name under `torch`, with a colon after its module."""
    module, _, attributes = name.partition(":")
    try:
        found = import_module(f"torch.{module}" if module else "torch")
        for attribute in attributes.split("."):
            found = getattr(found, attribute)
    except (ImportError, AttributeError) as error:
        raise ImportError(
            f"tolcal needs torch.{name.replace(':', '.').lstrip('.')}, which PyTorch {torch.__version__} "
            f"does not have. It supports PyTorch {SUPPORTED}."
        ) from error
    return found


if TYPE_CHECKING:
    from torch.utils._python_dispatch import TorchDispatchMode as TorchDispatchMode
else:
    TorchDispatchMode = find("utils._python_dispatch:TorchDispatchMode")

without_modes = find("utils._python_dispatch:_disable_current_modes")
without_function_modes = find(":_C.DisableTorchFunction")
find(":nn.Module._call_impl")


@contextmanager
def unwatched() -> Iterator[None]:
    with without_modes(), without_function_modes():
        yield


def version_of(x: Tensor) -> int:
    """It counts the writes in place. A tensor of inference mode has none."""
    return 0 if x.is_inference() else x._version


def is_mutable(op: Any) -> bool:
    return bool(op._schema.is_mutable)


# ---- Modules ----


def tensor_tables(module: nn.Module) -> tuple[Any, Any]:
    """Its parameters and its buffers, by name."""
    return module._parameters, module._buffers


def name_of_call(module: nn.Module) -> str:
    """The attribute that a call of the module goes through, with its hooks."""
    return "_compiled_call_impl" if vars(module).get("_compiled_call_impl") else "_call_impl"


def uncompiled(module: nn.Module) -> nn.Module | None:
    """What torch.compile made this module from."""
    return module._modules.get("_orig_mod")


def is_compiled(module: nn.Module) -> bool:
    has_compiled_forward = hasattr(vars(module).get("forward"), "_torchdynamo_orig_callable")
    return (
        uncompiled(module) is not None
        or has_compiled_forward
        or name_of_call(module) != "_call_impl"
    )
