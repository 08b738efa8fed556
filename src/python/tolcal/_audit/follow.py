"""Watching a test run, without changing what it does."""

import gc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple, TypeVar
from unittest.mock import patch

import torch
from torch import Tensor
from torch._inductor.output_code import CompiledFxGraph
from torch.utils._python_dispatch import (
    TorchDispatchMode,
    _disable_current_modes,
    _pop_mode,
    _push_mode,
)

from .._arrays.trees import (
    leaves,
    map_only,
)
from .._torch.dispatch import as_if_unwatched
from . import stack
from .intercept import WatchedMethod, intercepting
from .log import Log, Origin, Step, Unjudged
from .memory import is_plain

__tracebackhide__ = True

T = TypeVar("T")
aten: Any = torch.ops.aten

OVERWRITERS = ("copy_", "fill_", "zero_", "_foreach_zero_")
# These are marked as random for a dropout that they may do.
SELDOM_RANDOM = ("attention", "rnn", "lstm", "gru")
# The module and class of each way to launch a Triton kernel.
LAUNCHERS = (
    ("triton.runtime.jit", "JITFunction"),
    ("triton.runtime.interpreter", "InterpretedFunction"),
    ("triton.runtime.autotuner", "Autotuner"),
)


class Signature(NamedTuple):
    origin: Origin
    name: str
    arguments: tuple[str, ...]
    written: frozenset[str]
    unread: frozenset[str]  # of these, the op takes only the shape, or overwrites the values


@cache
def signature_of(op: Any) -> Signature:
    name, schema = op.overloadpacket.__name__, op._schema
    arguments = tuple(argument.name for argument in schema.arguments)
    # Unlike the schema, this knows that batch_norm updates its running statistics.
    info = torch._C._SchemaInfo(schema)
    written = frozenset(argument for argument in arguments if info.is_mutable(argument))
    if op.namespace not in ("aten", "prims"):
        name = f"the custom op {op.namespace}::{name}"
        return Signature(Origin.KERNEL, name, arguments, written, frozenset())
    origin = Origin.OP
    if "empty" in name:
        origin = Origin.BLANK
    elif torch.Tag.nondeterministic_seeded in op.tags and not any(w in name for w in SELDOM_RANDOM):
        origin = Origin.DRAW
    unread = {argument.name for argument in schema.arguments if argument.is_out}
    fills = name in OVERWRITERS or (origin is Origin.DRAW and name.endswith("_"))
    if fills or name.endswith("_like") or name.startswith("new_"):
        unread.add("self")
    if torch.Tag.inplace_view in op.tags:
        written, unread = frozenset(), set(arguments)
    return Signature(origin, name, arguments, written, frozenset(unread))


def tensors_in(tree: Any) -> list[Tensor]:
    if isinstance(tree, Tensor):
        return [tree]
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, list | tuple):
        return [x for branch in tree for x in tensors_in(branch)]
    # Triton's descriptors and its reinterpreted tensors keep theirs in `base`.
    if type(tree).__module__.startswith("triton"):
        return tensors_in(getattr(tree, "base", None))
    return []


def _are_simple(arguments: Any) -> bool:
    """Whether they can be kept for a replay, with no tensor or address hidden among them."""

    def is_simple(x: Any) -> bool:
        if isinstance(x, Tensor):
            return is_plain(x)
        if isinstance(x, FunctionType):  # a grid
            return all(type(held) is int for held in gc.get_referents(*(x.__closure__ or ())))
        return x < 2**32 if isinstance(x, int) else not tensors_in(x)

    return all(map(is_simple, leaves(arguments)))


def uncompiled(function: Callable[..., T]) -> Callable[..., T]:
    """torch.compiler.disable, but with no frame of its own in a test's traceback."""
    disabled = torch.compiler.disable(function)

    def call(*args: Any, **kwargs: Any) -> T:
        return (disabled if torch.compiler.is_compiling() else function)(*args, **kwargs)

    return call


class _Thread(threading.local):
    is_paused = False  # inside something that is logged as one step, or not at all
    launch: str | None = None  # the last kernel launched meanwhile


class Follower(TorchDispatchMode):
    """Whatever goes wrong in here ends the log, and the test runs on.

    Autograd carries the mode to the threads on which it runs a backward pass.
    """

    supports_higher_order_operators = True

    def __init__(self, log: Log) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.log = log
        self.failure: str | None = None  # why the log has ended
        self.thread = _Thread()
        self.lock = threading.RLock()
        self.on_allclose: Callable[..., Any] | None = None

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Under any other mode, torch.compile falls back on eager ops."""
        return True

    @contextmanager
    def paused(self) -> Iterator[None]:
        before, self.thread.is_paused = self.thread.is_paused, True
        try:
            yield
        finally:
            self.thread.is_paused = before

    def attempt(self, action: Callable[..., T], *args: Any) -> T | None:
        if self.failure:
            return None
        try:
            if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
                raise Unjudged("the test captures a CUDA graph, which cannot be followed")
            with self.lock, self.paused(), torch._C.DisableTorchFunction():
                return action(*args)
        except Unjudged as reason:
            self.failure = str(reason)
        except Exception as error:
            self.failure = f"tolcal could not follow the test: {error!r}"
        return None

    def attempt_unobserved(self, action: Callable[..., T], *args: Any) -> T | None:
        """For use outside the dispatcher, where a test's own modes would see our copies."""
        with _disable_current_modes(), torch._C._DisableFuncTorch():
            return self.attempt(action, *args)

    # ---- PyTorch's ops ----

    def _before_op(self, op: Any, args: Any, kwargs: Any, here: stack.Stack) -> Step:
        log, signature = self.log, signature_of(op)
        step = Step(signature.origin, signature.name, here, op=op)
        is_view = op.is_view and not op._can_decompose()
        for name, argument in (*zip(signature.arguments, args, strict=False), *kwargs.items()):
            for x in tensors_in(argument):
                if not is_plain(x):
                    step.origin = Origin.KERNEL
                    step.name = f"{signature.name} on a sparse, quantised or wrapped tensor"
                    continue
                place = log.place_of(x, here, op is aten.lift_fresh.default and x.numel() > 1)
                if not is_view and name not in signature.unread:
                    step.reads.append(log.read(place, here))
        return step

    def _after_op(self, step: Step, args: Any, kwargs: Any, result: Any) -> None:
        log, signature = self.log, signature_of(step.op)
        if step.name in ("_local_scalar_dense", "item") and step.reads_floats:
            log.exports.append(log.value_of(step.reads[0], step.stack))
        if self.thread.launch and step.origin is not Origin.KERNEL:  # a library overrides the op
            step.origin, step.name = Origin.KERNEL, self.thread.launch
        named = (*zip(signature.arguments, args, strict=False), *kwargs.items())
        targets = tensors_in([x for name, x in named if name in signature.written])
        changed = [log.place_of(x, step.stack) for x in targets if is_plain(x)]
        if step.origin is Origin.KERNEL:
            if _are_simple((args, kwargs)):
                step.arguments = self._placed(args, kwargs, step.stack)
            self._after_kernel(step, result)
            return
        results = tensors_in(result)
        if all(map(is_plain, results)) and (changed or not all(map(log.knows, results))):
            if step.origin is Origin.OP:
                step.arguments = self._placed(args, kwargs, step.stack)
            log.add(step, changed, results)

    def _placed(self, args: Any, kwargs: Any, here: stack.Stack) -> Any:
        return map_only(Tensor, lambda x: self.log.place_of(x, here), (args, kwargs))

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is aten.allclose.default and self.on_allclose:
            return self.on_allclose(func, *args, **kwargs)
        if isinstance(func, torch._ops.HigherOrderOperator):
            return self.run_kernel(func.name(), func, args, kwargs)
        if self.failure or self.thread.is_paused or (here := stack.current()).is_in_check:
            return as_if_unwatched(func, args, kwargs)
        step = self.attempt(self._before_op, func, args, kwargs, here)
        self.thread.launch = None
        with self.paused():
            result = as_if_unwatched(func, args, kwargs)
        self.attempt(self._after_op, step, args, kwargs, result)
        return result

    # ---- Kernels, each of which is one step ----

    def _before_kernel(self, name: str, run: Any, arguments: Any, here: stack.Stack) -> Step:
        places = [self.log.place_of(x, here) for x in tensors_in(arguments) if is_plain(x)]
        step = Step(Origin.KERNEL, name, here, [self.log.read(x, here) for x in places], op=run)
        if _are_simple(arguments):
            step.arguments = self._placed(arguments[0], arguments[1], here)
        return step

    def _after_kernel(self, step: Step, result: Any) -> None:
        """Nothing says which arguments are outputs, so see which have changed."""
        alive = [x for x in dict.fromkeys(step.reads) if x.storage.live() is not None]
        changed = [x for x in alive if x.storage.is_blank or self.log.has_changed(x)]
        step.reads = [x for x in step.reads if not x.storage.is_blank]
        results = [y for y in tensors_in(result) if is_plain(y)]
        if not changed and not results:  # so an output that was zeroed for it is still zero
            changed = [x for x in alive if x.is_float and not x.within(x.storage.shadow).any()]
        self.log.add(step, changed, results)

    def run_kernel(self, name: str, run: Callable[..., T], args: Any, kwargs: Any) -> T:
        if self.failure or self.thread.is_paused or (here := stack.current()).is_in_check:
            return run(*args, **kwargs)
        step = self.attempt_unobserved(self._before_kernel, name, run, (args, kwargs), here)
        with self.paused():
            result = run(*args, **kwargs)
        self.attempt_unobserved(self._after_kernel, step, result)
        return result

    def _on_launch(self, run: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        if kwargs.get("warmup"):
            return run(*args, **kwargs)
        kernel = args[0]
        while hasattr(kernel, "fn"):
            kernel = kernel.fn
        self.thread.launch = f"the Triton kernel {getattr(kernel, '__name__', '')}"
        return self.run_kernel(self.thread.launch, run, args, kwargs)

    def _on_graph(self, run: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        return self.run_kernel("a compiled function", run, args, kwargs)

    def _export(self, x: Tensor, here: stack.Stack) -> None:
        if is_plain(x) and x.is_floating_point() and not here.is_in_check:
            self.log.exports.append(self.log.value_of(self.log.place_of(x, here), here))

    def _leave_stack(self) -> None:
        """A fixture may have entered a mode of its own after this one, and still be in it."""
        modes = [_pop_mode() for _ in range(torch._C._len_torch_dispatch_stack())]
        for mode in reversed(modes):
            if mode is not self:
                _push_mode(mode)

    @contextmanager
    def following(self) -> Iterator[None]:
        @uncompiled
        def on_export(x: Tensor) -> None:
            if not self.thread.is_paused:
                self.attempt_unobserved(self._export, x, stack.current())

        with ExitStack() as undo:
            on_launch = uncompiled(self._on_launch)
            for module, name in LAUNCHERS:
                if module in sys.modules:
                    undo.enter_context(
                        intercepting(getattr(sys.modules[module], name).run, on_launch)
                    )
            undo.enter_context(intercepting(CompiledFxGraph.__call__, self._on_graph))
            for name in "numpy", "tolist":
                method = WatchedMethod(getattr(Tensor, name), on_export)
                undo.enter_context(patch.object(Tensor, name, method))
            _push_mode(self)
            undo.callback(self._leave_stack)
            yield
