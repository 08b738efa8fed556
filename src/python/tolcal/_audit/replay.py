"""Logged steps, as a plain function of their inputs."""

from collections import defaultdict
from contextlib import nullcontext

import torch
from torch import Tensor

from .._arrays.kinds import have_same_bits
from .._arrays.trees import leaves, map_only
from .._torch import private
from .memory import Place, Storage, Value, may_be_addresses, rms
from .steps import Origin, Step


class _Memory:
    """A tensor that fills each storage, and the views that have been taken of it."""

    def __init__(self, rewritten: set[Storage]) -> None:
        self.rewritten = rewritten
        self.whole: dict[Storage, Tensor] = {}
        self.views: dict[Storage, dict[Place, Tensor]] = defaultdict(dict)

    def view(self, x: Place) -> Tensor:
        views = self.views[x.storage]
        if (view := views.get(x)) is None:
            view = views[x] = self._new_view(x)
        return view

    def _flat(self, x: Place) -> Tensor:
        if x.storage not in self.whole:  # nothing that matters has been written to it yet
            shape = Place.whole(x.storage, x.dtype).shape
            self.whole[x.storage] = torch.zeros(shape, dtype=x.dtype, device=x.storage.device)
        with private.without_function_modes():
            whole = self.whole[x.storage]
            return whole if whole.stride() == (1,) else whole.as_strided((whole.numel(),), (1,))

    def _new_view(self, x: Place) -> Tensor:
        flat = self._flat(x)
        if flat.is_complex() and x.dtype.is_floating_point:
            flat = torch.view_as_real(flat).flatten()
        elif x.dtype.is_complex and flat.is_floating_point():
            flat = torch.view_as_complex(flat.view(-1, 2))
        if flat.dtype != x.dtype:
            flat = flat.view(x.dtype)
        with private.without_function_modes():
            view = flat.as_strided(x.shape, x.strides, int(flat.storage_offset()) + x.offset)
            return view.conj() if x.is_conjugate else view

    def store(self, place: Place, y: Tensor, is_input: bool) -> None:
        with private.without_function_modes():
            layout = y.shape, y.stride(), y.is_conj(), place.is_conjugate
        if not place.is_whole or layout != (place.shape, place.strides, False, False):
            self.view(place).copy_(y)
            return
        if is_input and place.storage in self.rewritten:
            y = y.clone()
        self.whole[place.storage], self.views[place.storage] = y, {place: y}


def _is_replayed(step: Step) -> bool:
    return step.arguments is not None


def can_be_replayed(steps: list[Step]) -> bool:
    """Whether a kernel's side can be, on nudged inputs. A launch trusts its pointers and indices,
    and the sizes that it is given were logged for the indices of the first run."""
    if any(step.origin in (Origin.UNSEEN, Origin.OUTSIDE) for step in steps):
        return False
    kernels = [step for step in steps if step.origin is Origin.KERNEL]
    integers = [(step, y) for step in steps for y in step.writes if not y.place.is_float]
    is_unsafe = any(s.reads_floats or may_be_addresses(y.bits, y.place.dtype) for s, y in integers)
    return not kernels or (all(map(_is_replayed, kernels)) and not is_unsafe)


class Replay:
    """Call it with `inputs`, or with others like them."""

    def __init__(
        self,
        steps: dict[Step, list[Value]],
        given: set[Step],
        output: Value,
        casts: dict[Storage, torch.dtype],
    ) -> None:
        """`casts` has the type that the test rounded an input to, for the kernel alone."""
        self.steps, self.output = steps, output.place
        self.loaded = {step for step in steps if step in given or not _is_replayed(step)}
        values = [y for step in steps if step in self.loaded for y in steps[step]]
        self.values = values
        self.inputs = tuple(y.tensor().to(y.place.storage.device) for y in values)
        self.casts = {y: casts[y.place.storage] for y in values if y.place.storage in casts}
        writes = [y.place for ys in steps.values() for y in ys]
        self.types = {y.dtype for y in writes} | set(self.casts.values())
        self.peak = max(y.count for y in writes)
        self.elements = sum(y.count for y in writes)
        self.computes = any(step.is_arithmetic for step in steps if step not in self.loaded)
        self.rewritten: set[Storage] = set()
        written: set[Storage] = set()
        for y in (y.place for step in steps for y in step.writes):
            (self.rewritten if y.storage in written else written).add(y.storage)

    def play(self, inputs: tuple[Tensor, ...], casts: dict[Value, torch.dtype]) -> Tensor:
        memory, unused = _Memory(self.rewritten), iter(inputs)
        for step, writes in self.steps.items():
            if step in self.loaded:
                for value, x in zip(writes, unused, strict=False):
                    memory.store(
                        value.place, x.to(casts[value]).to(x.dtype) if value in casts else x, True
                    )
                continue
            args, kwargs = map_only(Place, memory.view, step.arguments)
            with step.surroundings.as_they_were() if step.surroundings else nullcontext():
                results = [y for y in leaves(step.op(*args, **kwargs)) if isinstance(y, Tensor)]
            for place, y in zip(step.results, results, strict=True):
                if any(value.place is place for value in writes):
                    assert place
                    memory.store(place, y, False)
        return memory.view(self.output)

    def reproduces(self, logged: Tensor) -> bool:
        """Atomics and threads may add in another order, so it need not match bit for bit."""
        replayed = self.play(self.inputs, {}).cpu()
        if replayed.dtype == logged.dtype and have_same_bits(replayed, logged):
            return True
        wide = torch.complex128 if replayed.is_complex() else torch.float64
        step = max(torch.finfo(t).eps for t in self.types if t.is_floating_point or t.is_complex)
        return rms(replayed.to(wide) - logged.to(wide)) <= 16 * step * rms(logged)

    def __call__(self, *inputs: Tensor) -> Tensor:
        return self.play(inputs, self.casts)
