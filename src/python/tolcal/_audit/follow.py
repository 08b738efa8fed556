"""Watching a test run, without changing what it does."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from types import FrameType
from typing import Any, TypeVar

import torch
from torch import Tensor

from .._arrays.random_state import RandomState
from .._arrays.trees import leaves, map_only
from .._torch import devices, private
from .._torch.dispatch import as_if_unwatched
from . import stack
from .comparison import Unjudged
from .intercept import WatchedMethod, intercepting, replacing, uncompiled
from .launches import seeing_launches, tensors_in
from .log import Log
from .memory import is_plain
from .signatures import signature_of
from .steps import Origin, Step, Surroundings

__tracebackhide__ = True

T = TypeVar("T")
aten: Any = torch.ops.aten

COMPARERS = aten.allclose.default, aten.equal.default
# In inference mode the last two are not decomposed into the first.
SCALAR_READERS = private.read_scalar, aten.item.default, aten.is_nonzero.default
SPECIAL = frozenset((*COMPARERS, *SCALAR_READERS))


def _are_simple(arguments: Any) -> bool:
    """Whether they can be kept for a replay, with no tensor or address hidden among them."""

    def is_simple(x: Any) -> bool:
        if isinstance(x, Tensor):
            return is_plain(x)
        return x < 2**32 if isinstance(x, int) else not tensors_in(x)

    return all(map(is_simple, leaves(arguments)))


def _surroundings_of_kernel(step: Step, as_called: Callable[[], Any] = nullcontext) -> Surroundings:
    """Inside a mode, `as_called` gives the switches of autocast back, as the caller had them."""
    places = {x.storage.device for x in step.reads}
    kinds = filter(torch.amp.is_autocast_available, {device.type for device in places})
    with as_called():
        autocasts = [
            (k, torch.get_autocast_dtype(k)) for k in kinds if torch.is_autocast_enabled(k)
        ]
    tf32 = (frozenset(devices.tf32_ops(device)) for device in places if devices.has_tf32(device))
    return Surroundings(next(tf32, None), tuple(autocasts), RandomState())


def _note_tf32(step: Step, kind: str) -> None:
    if step.reads and step.reads[0].dtype == torch.float32:
        device = step.reads[0].storage.device
        if devices.has_tf32(device):
            allowed = frozenset(devices.tf32_ops(device))
            step.surroundings, step.may_use_tf32 = Surroundings(allowed), kind in allowed


class _Thread(threading.local):
    is_paused = False  # inside something that is logged as one step, or not at all
    launch: str | None = None  # the last kernel launched meanwhile


class Follower(private.TorchDispatchMode):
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
        self.on_comparer: Callable[..., Any] | None = None
        self.on_scalar: Callable[[Step | None], None] | None = None  # None while it rests
        self.is_resting = False
        self.rests_until: tuple[FrameType, int] | None = None

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Under any other mode, torch.compile falls back on eager ops."""
        return True

    # ---- When it logs ----

    @contextmanager
    def paused(self) -> Iterator[None]:
        before, self.thread.is_paused = self.thread.is_paused, True
        is_innermost = private.dispatch_modes()[-1:] == [self]
        if is_innermost:  # so that the ops cost nothing extra
            private.pop_mode()
        try:
            yield
        finally:
            self.thread.is_paused = before
            if is_innermost:
                private.push_mode(self)

    def rest(self, until: tuple[FrameType, int] | None = None) -> None:
        """Logs nothing until it is woken, or that frame is past that line."""
        self.is_resting, self.rests_until = True, until

    def wake(self) -> None:
        if self.is_resting:
            self.is_resting, self.rests_until = False, None
            self.attempt_unobserved(self.log.forget_what_has_changed)

    def _where(self) -> stack.Stack | None:
        """None if what runs now is not to be logged."""
        if self.rests_until and self.rests_until[0].f_lineno > self.rests_until[1]:
            self.wake()
        if self.is_resting or self.failure or self.thread.is_paused:
            return None
        here = stack.current()
        return None if here.is_in_check else here

    def attempt(self, action: Callable[..., T], *args: Any) -> T | None:
        if self.failure:
            return None
        before, self.thread.is_paused = self.thread.is_paused, True
        try:
            if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
                raise Unjudged("the test captures a CUDA graph, which cannot be followed")
            with self.lock, private.without_function_modes():
                return action(*args)
        except Unjudged as reason:
            self.failure = str(reason)
        except Exception as error:
            self.failure = f"tolcal could not follow the test: {error!r}"
        finally:
            self.thread.is_paused = before
        return None

    def attempt_unobserved(self, action: Callable[..., T], *args: Any) -> T | None:
        """For use outside the dispatcher, where a test's own modes would see our copies."""
        with self.unobserved():
            return self.attempt(action, *args)

    @contextmanager
    def unobserved(self) -> Iterator[None]:
        before, self.thread.is_paused = self.thread.is_paused, True
        try:
            with (
                private.without_dispatch(),
                private.without_function_modes(),
                private.without_transforms(),
            ):
                yield
        finally:
            self.thread.is_paused = before

    # ---- PyTorch's ops ----

    def _before_op(self, op: Any, args: Any, kwargs: Any, here: stack.Stack) -> Step:
        log, signature = self.log, signature_of(op)
        step = Step(signature.origin, signature.name, here, op=op)
        step.is_backward = private.running_node() is not None
        unread = signature.unread | {"self"} if kwargs.get("beta") == 0 else signature.unread
        for name, argument in (*zip(signature.arguments, args, strict=False), *kwargs.items()):
            for x in tensors_in(argument):
                if not is_plain(x):
                    step.origin = Origin.KERNEL
                    step.name = f"{signature.name} on a sparse, quantised or wrapped tensor"
                    continue
                place = log.place_of(x, here, op is aten.lift_fresh.default and x.numel() > 1)
                if not signature.is_view and name not in unread:
                    step.reads.append(log.read(place, here, signature.origin is Origin.KERNEL))
                    step.written_at[place] = place.storage.written_at
        if step.origin is Origin.KERNEL:
            step.surroundings = _surroundings_of_kernel(
                step, torch.overrides.enable_reentrant_dispatch
            )
        elif signature.tf32_kind:
            _note_tf32(step, signature.tf32_kind)
        return step

    def _after_op(self, step: Step, args: Any, kwargs: Any, result: Any) -> None:
        log, signature = self.log, signature_of(step.op)
        if step.op in SCALAR_READERS and step.reads_floats:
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
        if isinstance(func, private.HigherOrderOperator):
            return self.run_kernel(func.name(), func, args, kwargs)
        is_special = func in SPECIAL
        if is_special and func in COMPARERS and self.on_comparer:
            return self.on_comparer(func, *args, **kwargs)
        step = None
        if here := self._where():
            step = self.attempt(self._before_op, func, args, kwargs, here)
        self.thread.launch = None
        before, self.thread.is_paused = self.thread.is_paused, True
        try:
            result = as_if_unwatched(func, args, kwargs)
        finally:
            self.thread.is_paused = before
        if step:
            self.attempt(self._after_op, step, args, kwargs, result)
        if is_special and self.on_scalar and not before:
            self.on_scalar(step)
        return result

    # ---- Kernels, each of which is one step ----

    def _before_kernel(self, name: str, run: Any, arguments: Any, here: stack.Stack) -> Step:
        places = [self.log.place_of(x, here) for x in tensors_in(arguments) if is_plain(x)]
        reads = [self.log.read(x, here, may_be_an_output=True) for x in places]
        step = Step(Origin.KERNEL, name, here, reads, op=run)
        step.is_backward = private.running_node() is not None
        step.surroundings = _surroundings_of_kernel(step)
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
        if not (here := self._where()):
            return run(*args, **kwargs)
        step = self.attempt_unobserved(self._before_kernel, name, run, (args, kwargs), here)
        with self.paused():
            result = run(*args, **kwargs)
        self.attempt_unobserved(self._after_kernel, step, result)
        return result

    def _on_launch(self, name: str, run: Callable[..., T], args: Any, kwargs: Any) -> T:
        try:
            return self.run_kernel(name, run, args, kwargs)
        finally:
            self.thread.launch = name

    def _on_graph(self, run: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        return self.run_kernel("a compiled function", run, args, kwargs)

    def _on_trace(self, trace: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """torch.jit.trace fails under any mode, which is handed its constants as numbers."""
        with self.paused():
            return trace(*args, **kwargs)

    # ---- Values that leave PyTorch ----

    def _export(self, x: Tensor, here: stack.Stack) -> None:
        if is_plain(x) and x.is_floating_point():
            self.log.exports.append(self.log.value_of(self.log.place_of(x, here), here))

    def _on_export(self, x: Tensor) -> None:
        if here := self._where():
            self.attempt_unobserved(self._export, x, here)

    def _leave_stack(self) -> None:
        """A fixture may have entered a mode of its own after this one, and still be in it."""
        modes = [private.pop_mode() for _ in private.dispatch_modes()]
        for mode in reversed(modes):
            if mode is not self:
                private.push_mode(mode)
        self.rests_until = None

    @contextmanager
    def following(self) -> Iterator[None]:
        with ExitStack() as undo:
            undo.enter_context(seeing_launches(self._on_launch))
            undo.enter_context(intercepting(private.call_of_compiled_graph(), self._on_graph))
            for name in {"trace", "trace_module"} & vars(torch.jit).keys():  # gone in 2.16
                undo.enter_context(intercepting(getattr(torch.jit, name), self._on_trace))
            on_export = uncompiled(self._on_export)
            for name in "numpy", "tolist":
                method = WatchedMethod(getattr(Tensor, name), on_export)
                undo.enter_context(replacing(Tensor, name, method))
            private.push_mode(self)
            undo.callback(self._leave_stack)
            yield
