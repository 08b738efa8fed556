"""The calls for which PyTorch picks one of several kernels before any op is dispatched.

A reference means the fused one for attention, and plain ops for a recurrent layer.
"""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from . import fused, private
from .dispatch import wraps_tensors
from .rules import settings
from .state import Setters

aten: Any = torch.ops.aten


def _refuse_numpy(*_: Any, **__: Any) -> None:
    raise NotImplementedError(
        "the reference calls numpy(), and tolcal cannot follow values out of PyTorch: "
        "use assert_kernel"
    )


def _recurrent(op: Any) -> Callable[..., Any]:
    """PyTorch's decomposition for packed sequences calls no vendor library."""

    def packed(*args: Any) -> Any:
        with settings.setting(is_recurrent=True):
            return private.decomposition_table[op.data](*args)

    def layer(x: Tensor, second: Any, *rest: Any) -> Any:
        if isinstance(second, Tensor) and not second.is_floating_point():
            return packed(x, second.tolist(), *rest)
        *settings, is_batch_first = rest
        x = x.transpose(0, 1) if is_batch_first else x
        y, *state = packed(x.flatten(0, 1), [x.shape[1]] * len(x), second, *settings)
        y = y.unflatten(0, x.shape[:2])
        return y.transpose(0, 1) if is_batch_first else y, *state

    return layer


REPLACED: dict[Any, Callable[..., Any]] = {
    Tensor.numpy: _refuse_numpy,
    Tensor.__array__: _refuse_numpy,
    F.scaled_dot_product_attention: fused.scaled_dot_product_attention,
    aten.scaled_dot_product_attention: fused.scaled_dot_product_attention,
    aten.scaled_dot_product_attention.default: fused.scaled_dot_product_attention,
    torch.lstm: _recurrent(aten.lstm),
    torch.gru: _recurrent(aten.gru),
    torch.rnn_tanh: _recurrent(aten.rnn_tanh),
    torch.rnn_relu: _recurrent(aten.rnn_relu),
}
# These make such calls themselves: all but the first through a checkpoint's second forward pass.
ENTERED = {
    F.multi_head_attention_forward,
    torch.autograd.grad,
    torch.autograd.backward,
    Tensor.backward,
}


@cache
def _body_of(function: Any) -> Callable[..., Any]:
    """A mode is off inside the calls that it handles, or they would hand themselves to it again.
    This copy does not, so the mode can stay on."""
    never = dict.fromkeys(("has_torch_function", "has_torch_function_unary"), lambda _: False)
    body = FunctionType(
        function.__code__, function.__globals__ | never, None, function.__defaults__
    )
    body.__kwdefaults__ = function.__kwdefaults__
    return body


class Calls(Setters):
    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func in ENTERED:
            with self:
                return _body_of(func)(*args, **(kwargs or {}))
        if func in REPLACED and not any(wraps_tensors(type(x)) for x in args if torch.is_tensor(x)):
            return REPLACED[func](*args, **(kwargs or {}))
        return super().__torch_function__(func, types, args, kwargs)
