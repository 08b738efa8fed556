"""Recording a function's ops, once, as it runs in its own types.

A tensor is recorded as a place in a storage. So views need no replay, and a write through one view
shows in all the others, as it did in the function.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from . import meanings, narrow
from .kinds import Kind, kind_of, with_fixed_shape
from .rules import attention, complexes, products

aten: Any = torch.ops.aten
ATTENTION = (
    F.scaled_dot_product_attention,
    aten.scaled_dot_product_attention,
    aten.scaled_dot_product_attention.default,
)


@dataclass(frozen=True)
class Place:
    storage: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: torch.dtype

    def within(self, base: Tensor) -> Tensor:
        return base.as_strided(self.shape, self.strides, base.storage_offset() + self.offset)


@dataclass(frozen=True)
class Storage:
    dtype: torch.dtype
    size: int
    device: torch.device
    address: int


@dataclass(eq=False)
class Step:
    op: Any
    kind: Kind
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    outputs: list[Place | None]
    factors: torch.dtype | None  # of a fused kernel's product, whose operands were only widened
    rounds_to: torch.dtype | None  # if the op that it is a part of rounds its f32 values further
    is_negligible: bool  # its own error

    def __post_init__(self) -> None:
        self.inputs = [x for x in tree_leaves((self.args, self.kwargs)) if isinstance(x, Place)]
        self.name: str = self.op.overloadpacket.__name__
        self.reads = self.inputs[1:] if self.name == "copy_" else self.inputs
        self.dtype = next((y.dtype for y in self.outputs if y), torch.bool)
        types = [x.dtype for x in self.inputs]
        floats = [t for t in types if t.is_floating_point]
        # The type of the values that it converts or compares.
        self.source = types[-1] if self.kind is Kind.CAST else (*floats, self.dtype)[0]


@dataclass
class Tape:
    steps: list[Step] = field(default_factory=list)
    storages: list[Storage] = field(default_factory=list)
    given: dict[int, Tensor] = field(default_factory=dict)  # inputs, parameters and constants
    written: set[int] = field(default_factory=set)
    outputs: list[Place] = field(default_factory=list)
    narrow_ops: set[str] = field(default_factory=set)  # that keep 16-bit values on the way


def whole_storage(x: Tensor) -> Tensor:
    return torch.empty(0, dtype=x.dtype, device=x.device).set_(x.untyped_storage())


class Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.tape = Tape()
        self.numbers: dict[int, int] = {}
        self.alive: list[Tensor] = []  # so that no storage's address is used twice
        self.overwritten: list[tuple[Tensor, Tensor]] = []
        self.gradients: dict[int, tuple[Tensor, Tensor | None]] = {}
        self.expanding: list[Any] = []
        self.rounds_to: torch.dtype | None = None

    def place_of(self, x: Tensor, is_new: bool = False) -> Place:
        if x.layout != torch.strided:
            raise NotImplementedError("tolcal does not rerun sparse tensors")
        if x.is_complex():
            raise NotImplementedError(
                "tolcal can only make, index and multiply complex tensors, and view them as real"
            )
        key = x.untyped_storage()._cdata
        if key not in self.numbers:
            number = self.numbers[key] = len(self.tape.storages)
            size = x.untyped_storage().nbytes() // x.element_size()
            self.tape.storages.append(
                Storage(x.dtype, size, x.device, x.untyped_storage().data_ptr())
            )
            self.alive.append(x)
            if not is_new:
                self.tape.given[number] = whole_storage(x)
        return Place(
            self.numbers[key], tuple(x.shape), x.stride(), int(x.storage_offset()), x.dtype
        )

    def note_write(self, x: Tensor) -> None:
        number = self.place_of(x).storage
        if number in self.tape.given and number not in self.tape.written:
            original = self.tape.given[number]
            self.tape.given[number] = original.clone()
            self.overwritten.append((original, self.tape.given[number]))
        self.tape.written.add(number)

    def record(self, op: Any, kind: Kind, args: Any, kwargs: dict[str, Any]) -> Any:
        placed, named = tree_map_only(Tensor, self.place_of, (args, kwargs))
        if op is aten.copy_.default:
            self.note_write(args[0])
        result = op(*args, **kwargs)
        results = result if isinstance(result, tuple | list) else [result]
        outputs = [self.place_of(y, True) if isinstance(y, Tensor) else None for y in results]
        if narrow.rounds_inside(op, args, results):
            self.tape.narrow_ops.add(op.overloadpacket.__name__)
        self.tape.steps.append(
            Step(
                op,
                kind,
                placed,
                named,
                outputs,
                attention.factors.get(),
                narrow.kept_in(op, results) or self.rounds_to,
                attention.is_negligible.get(),
            )
        )
        return result

    def expand(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Records what the op means, and gives the result the op's own layout."""
        meaning = None if self.expanding.count(op) > 2 else meanings.meaning_of(op)
        result = NotImplemented
        before = self.rounds_to
        self.rounds_to = narrow.kept_in(op, args) or before
        if self.rounds_to and not before:
            self.tape.narrow_ops.add(op.overloadpacket.__name__)
        self.expanding.append(op)
        try:
            with self:
                result = meaning(*args, **kwargs) if meaning else NotImplemented
        finally:
            self.expanding.pop()
            self.rounds_to = before
        if result is NotImplemented:
            raise NotImplementedError(
                f"tolcal does not know the error of {op}, and PyTorch does not decompose it. "
                "State what it computes with tolcal.register(op, function)."
            )
        if op.namespace != "aten" or op._schema.is_mutable or self.expanding:
            return result
        if op in products.MEANINGS or torch.Tag.nondeterministic_seeded in op.tags:
            return result  # a CPU lacks the first kind, and the second would draw again
        copies = tree_map_only(Tensor, lambda x: x.clone() if "norm" in str(op) else x, args)
        native = op(*copies, **kwargs)
        with self:
            if isinstance(native, Tensor):
                return laid_out_as(native, result)
            return tuple(map(laid_out_as, native, result))

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        for x in tree_leaves(args):
            if isinstance(x, Tensor) and x.requires_grad and x.is_leaf:
                self.gradients.setdefault(id(x), (x, x.grad))
        if in_parts := complexes.meaning_of(func, args):
            with self:
                return in_parts(*args, **kwargs)
        if meanings.has_own(func):
            return self.expand(func, args, kwargs)
        if meanings.is_foreach(func):
            with self:
                return meanings.one_by_one(func, args, kwargs)
        if meanings.is_in_place(func):
            if meanings.fills_at_random(func):
                drawn = func(args[0].clone(), *args[1:], **kwargs)
                with self:
                    return args[0].copy_(drawn)
            with self:
                return meanings.through_copy(func, args, kwargs)
        kind = kind_of(func, args, kwargs)
        if kind is Kind.UNRECORDED:
            return func(*args, **kwargs)
        if not kind:
            return self.expand(func, args, kwargs)
        return self.record(func, kind, with_fixed_shape(func, args), kwargs)


def laid_out_as(native: Tensor | None, x: Tensor | None) -> Tensor | None:
    if native is None or x is None or native.shape != x.shape:
        return x
    if (native.stride(), native.dtype) == (x.stride(), x.dtype):
        return x
    like = torch.empty_strided(x.shape, native.stride(), dtype=native.dtype, device=x.device)
    return like.copy_(x)


@contextmanager
def _without_vendor_libraries() -> Iterator[None]:
    mkldnn: Any = torch.backends.mkldnn
    cudnn: Any = torch.backends.cudnn
    before = mkldnn.enabled, cudnn.enabled
    mkldnn.enabled = cudnn.enabled = False
    try:
        yield
    finally:
        mkldnn.enabled, cudnn.enabled = before


class KernelChoice(TorchFunctionMode):
    """PyTorch picks one of several kernels for some calls. A reference means the fused one for
    attention, and the one made of plain ops for a recurrent layer."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func in (Tensor.numpy, Tensor.__array__):
            raise NotImplementedError(
                "the reference calls numpy(), and tolcal cannot follow values out of PyTorch"
            )
        if func in (torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu):
            with _without_vendor_libraries():
                return func(*args, **(kwargs or {}))
        if func is F.multi_head_attention_forward:  # no mode sees the calls that it makes
            with patch.object(F, "scaled_dot_product_attention", attention.fused):
                return func(*args, **(kwargs or {}))
        is_attention = func in ATTENTION
        return (attention.fused if is_attention else func)(*args, **(kwargs or {}))


@contextmanager
def leaving_no_trace(recorder: Recorder) -> Iterator[None]:
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    try:
        with torch.random.fork_rng(devices):
            yield
    finally:
        for original, saved in recorder.overwritten:
            original.copy_(saved)
        for x, gradient in recorder.gradients.values():
            x.grad = gradient


def record(function: Callable[..., Any], inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Tape:
    recorder = Recorder()
    # The function may reshape its arguments in place, or make them require a gradient.
    args, kwargs = tree_map_only(
        Tensor, lambda x: x.detach().requires_grad_(x.requires_grad), (inputs, kwargs)
    )
    with leaving_no_trace(recorder):
        with KernelChoice(), recorder:
            results = function(*args, **kwargs)
        for y in tree_leaves(results):
            if isinstance(y, Tensor):
                recorder.tape.outputs.append(recorder.place_of(y))
            elif y is not None:
                raise TypeError(
                    f"the reference returned a {type(y).__name__}; a function must compute tensors "
                    "with PyTorch. For any other, pass its result as the reference."
                )
    return recorder.tape
