"""Every name of PyTorch's that is not public. If one has gone, this says which."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any
from unittest import mock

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
        dotted = name.replace(":", ".").lstrip(".")
        raise ImportError(
            f"tolcal needs torch.{dotted}, which PyTorch {torch.__version__} does not have. "
            f"It supports PyTorch {SUPPORTED}."
        ) from error
    return found


# ---- Modes and the dispatcher ----

if TYPE_CHECKING:
    from torch.utils._python_dispatch import TorchDispatchMode as TorchDispatchMode
else:
    TorchDispatchMode = find("utils._python_dispatch:TorchDispatchMode")

without_modes = find("utils._python_dispatch:_disable_current_modes")
dispatch_modes = find("utils._python_dispatch:_get_current_dispatch_mode_stack")
push_mode = find("utils._python_dispatch:_push_mode")
pop_mode = find("utils._python_dispatch:_pop_mode")
without_function_modes = find(":_C.DisableTorchFunction")
without_dispatch = find(":_C._DisableTorchDispatch")
without_transforms = find(":_C._DisableFuncTorch")
without_autocast = find(":_C._DisableAutocast")
DispatchKey = find(":_C.DispatchKey")
name_of_added_device = find(":_C._get_privateuse1_backend_name")
keys_of = find(":_C._dispatch_keys")
keys_after = find(":_C._dispatch_keyset_full_after")
excluded_keys = find(":_C._dispatch_tls_local_exclude_set")
included_keys = find(":_C._dispatch_tls_local_include_set")
with_keys = find(":_C._ForceDispatchKeyGuard")


@contextmanager
def unwatched() -> Iterator[None]:
    with without_modes(), without_function_modes():
        yield


# ---- Ops ----

HigherOrderOperator = find("_ops:HigherOrderOperator")
decomposition_table = find("_decomp:decomposition_table")
SchemaInfo = find(":_C._SchemaInfo")
to_copy = find(":ops.aten._to_copy.default")
read_scalar = find(":ops.aten._local_scalar_dense.default")
scaled_product = find(":_scaled_mm")
find(":ops.aten.add.Tensor._schema")
find(":ops.aten.add.Tensor._can_decompose")


def schema_of(op: Any) -> Any:
    return op._schema


def has_schema(op: Any) -> bool:
    return hasattr(op, "_schema")


def is_mutable(op: Any) -> bool:
    return bool(op._schema.is_mutable)


def can_decompose(op: Any) -> bool:
    return bool(op._can_decompose())


# ---- Tensors and autograd ----

is_a_transforms = find(":_C._functorch.is_functorch_wrapped_tensor")
is_functional = find(":_is_functional_tensor")
is_symbolic_zero = find(":Tensor._is_zerotensor")
set_versions = find(":_C._autograd._unsafe_set_version_counter")
running_node = find(":_C._current_autograd_node")
next_node_number = find(":_C._autograd._get_sequence_nr")
find(":Tensor._version")
find(":UntypedStorage._cdata")
find(":_C._FunctionBase._sequence_nr")


def version_of(x: Tensor) -> int:
    """It counts the writes in place. A tensor of inference mode has none."""
    return 0 if x.is_inference() else x._version


def identity_of(storage: torch.UntypedStorage) -> int:
    return int(storage._cdata)


def number_of(node: Any) -> int:
    return int(node._sequence_nr())


# ---- These are slow to import, and are found when they are first needed ----


def compilers_stance() -> Any:
    return find("_dynamo.eval_frame:_stance")


@contextmanager
def entering_compiled_code(hook: Callable[[], None]) -> Iterator[None]:
    """`hook` is called as each compiled function is entered, in any thread."""
    choose = find("_dynamo.eval_frame:_callback_from_stance")

    def choosing(callback: Any) -> Any:
        if callback is not None:
            hook()
        return choose(callback)

    with mock.patch("torch._dynamo.eval_frame._callback_from_stance", choosing):
        yield


def call_of_compiled_graph() -> Any:
    return find("_inductor.output_code:CompiledFxGraph.__call__")


def default_tolerances(*types: torch.dtype) -> tuple[float, float]:
    """The atol and the rtol of assert_close."""
    rtol, atol = find("testing._comparison:default_tolerances")(*types)
    return atol, rtol


def assert_equal_of_test_case() -> Any:
    """That of PyTorch's own TestCase, if a suite has imported it."""
    module = "testing._internal.common_utils"
    return find(f"{module}:TestCase.assertEqual") if f"torch.{module}" in sys.modules else None


# ---- Modules ----

find(":nn.Module._call_impl")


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
