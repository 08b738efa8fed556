"""The dispatch mode that turns each op into steps of a tape, by its rule."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
from torch import Tensor

from .._arrays.copies import copies
from .._arrays.trees import (
    leaves,
    map_only,
)
from .._rerun.rule import Arguments, Kind, Rule
from .._rerun.slices import slice_size
from .._rerun.tape import Place, Role, Step, Storage, Tape, parts_of, with_parts
from .._rerun.touched import LARGE
from . import private
from .dispatch import dispatching_to, wraps_tensors
from .lines import Lines
from .memory import Memory, fills_its_storage
from .rules import rule_of, settings
from .rules.movement import CAST, WRITE
from .state import Ledger, whole_storage

DEEPEST_RECURSION = 3  # of a decomposition into its own op, as for a flattened operand


@dataclass(frozen=True)
class Call:
    """An op that the function itself called, and what PyTorch's kernel gave."""

    op: Any
    rule: Rule
    args: Any
    kwargs: dict[str, Any]
    result: Any
    line: str

    @property
    def may_round_inside(self) -> bool:
        return self.rule.kind not in (Kind.EXACT, Kind.KINK, Kind.JUMP)

    def copied(self) -> "Call":
        """Before the function can change its tensors."""
        args, kwargs, result = copies((self.args, self.kwargs, self.result))
        return replace(self, args=args, kwargs=kwargs, result=result)


@cache
def _schema_of(op: Any) -> tuple[tuple[str, ...], Arguments]:
    """The names of an op's arguments, and their defaults."""
    arguments = private.schema_of(op).arguments
    defaults = {a.name: a.default_value for a in arguments if a.has_default_value()}
    return tuple(a.name for a in arguments), defaults


def _name_of(op: Any) -> str:
    name: str = getattr(op, "overloadpacket", op).__name__
    return name.strip("_")


def _listed(result: Any) -> list[Any]:
    return list(result) if isinstance(result, tuple | list) else [result]


def _kept_in(rule: Rule, values: Any) -> torch.dtype | None:
    """The 16-bit type that the op's kernel rounds to inside, if it is given no wider one."""
    if not rule.rounds_inside:
        return None
    floats = [x for x in values if isinstance(x, Tensor) and x.is_floating_point()]
    is_narrow = {x.itemsize for x in floats} == {2}
    return floats[0].dtype if is_narrow and rule.rounds_inside(floats[0].device) else None


class Recorder(private.TorchDispatchMode):
    def __init__(
        self, memory: Memory, ledger: Ledger, lines: Lines, doubles_are_exact: bool
    ) -> None:
        """With `doubles_are_exact`, an op in f64 stands for a kernel's op in f32."""
        super().__init__()  # type: ignore[no-untyped-call]
        self.memory, self.ledger, self.lines = memory, ledger, lines
        self.tape: Tape = memory.tape
        self.doubles_are_exact = doubles_are_exact
        self.watcher: Callable[[Call], None] | None = None
        self.expanding: list[Any] = []
        self.line = ""  # of the outermost op that is being expanded
        self.rewritten: set[Storage] = set()  # given, but for some writes

    def _in_a_kernel(self, dtype: torch.dtype) -> torch.dtype:
        return torch.float32 if self.doubles_are_exact and dtype == torch.float64 else dtype

    def _line_of(self, op: Any) -> str:
        if self.expanding:
            return f"{self.line} ({_name_of(op)} in {_name_of(self.expanding[0])})"
        return f"{self.lines.current()} ({_name_of(op)})"

    def _add_step(
        self, op: Any, rule: Rule, placed: Arguments, outputs: list[Place | None]
    ) -> Step:
        given = next(y.dtype for y in outputs if y)
        types = [x.dtype for x in parts_of(placed, Place)]
        floats = [t for t in types if t.is_floating_point]
        source = types[0] if rule.kind is Kind.CAST else (*floats, given)[0]
        dtype = self._in_a_kernel(given)
        step = Step(
            op=op,
            rule=rule,
            arguments=placed,
            defaults=_schema_of(op)[1],
            outputs=outputs,
            dtype=dtype,
            source=self._in_a_kernel(source),
            overflows=dtype == given,
            setting=settings.current.get(),
            line=self._line_of(op),
            number=len(self.tape.steps),
            role=Role(rule.kind),
        )
        self.tape.steps.append(step)
        return step

    def _tell(self, op: Any, rule: Rule, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        if self.watcher and not self.expanding:
            self.watcher(Call(op, rule, args, kwargs, result, self._line_of(op)))

    def _record(self, op: Any, rule: Rule, arguments: Arguments) -> Any:
        arguments = rule.prepare(arguments) if rule.prepare else arguments
        placed = with_parts(arguments, Tensor, self.memory.place_of)
        result = op(**arguments)
        results = _listed(result)
        outputs = [
            self.memory.place_of_result(y) if isinstance(y, Tensor) else None for y in results
        ]
        step = self._add_step(op, rule, placed, outputs)
        if narrow := _kept_in(rule, results):
            step.setting = replace(step.setting, rounds_to=narrow)
        is_half = step.dtype in (torch.float16, torch.bfloat16)
        if narrow or (is_half and rule.partials and rule.partials(step, 2) > 1):
            self.tape.narrow_ops.add(op.overloadpacket.__name__)
        self._tell(op, rule, (), arguments, result)
        return result

    def _fill(self, op: Any, rule: Rule, arguments: Arguments) -> Tensor:
        """Its operand gives it a shape, and is not read."""
        y: Tensor = op(**arguments)
        place = self.memory.place_of_result(y)
        self._add_step(op, rule, {"value": rule.fill(arguments) if rule.fill else 0}, [place])
        if not rule.fill:
            self.tape.unset.add(place.storage)
        return y

    def _define(self, y: Tensor, x: Tensor) -> None:
        """From now on, y's memory holds a cast of x. A copy that changes nothing needs no step."""
        source = self.memory.place_of(x)
        has_same_bytes = x.dtype == y.dtype == source.storage.dtype and x.stride() == y.stride()
        is_on_its_device = x.device == y.device or x.is_meta
        if has_same_bytes and is_on_its_device and fills_its_storage(x) and fills_its_storage(y):
            self.memory.bind(y, source.storage)
        else:
            self._add_step(private.to_copy, CAST, {"self": source}, [self.memory.renew(y)])

    def _cast(self, op: Any, arguments: Arguments) -> Tensor:
        y: Tensor = op(**arguments)
        self._define(y, arguments["self"])
        self.memory.note_made(y)
        return y

    def _write(self, x: Tensor, values: Tensor, offsets: Tensor | None = None) -> None:
        """Over x, or over those elements of its storage."""
        if not self.memory.is_the_functions(x):
            self.ledger.note_write(x, offsets)
        if offsets is None and fills_its_storage(x):
            self._define(x, values.expand(x.shape))
            x.copy_(values)
            return
        if (values.dtype, values.device) != (x.dtype, x.device):
            with dispatching_to(self):
                values = values.to(x.device, x.dtype)
        target = self.memory.place_of(x)
        if target.dtype != target.storage.dtype:
            raise NotImplementedError("tolcal cannot rerun a write through a view of another type")
        if offsets is not None:
            target = replace(target, shape=tuple(offsets.shape), index=offsets)
        part = self.memory.place_of(values.expand(target.shape))
        new = Place.whole(self.memory.renew(x).storage)
        arguments = {"into": Place.whole(target.storage), "place": target, "values": part}
        self._add_step(torch.ops.aten.copy_.default, WRITE, arguments, [new])
        if target.storage in self.tape.given or target.storage in self.rewritten:
            self.rewritten.add(new.storage)
        if offsets is None:
            x.copy_(values)
        else:
            whole_storage(x)[offsets] = values

    def _write_a_little(self, op: Any, rule: Rule, arguments: Arguments) -> Tensor | None:
        """A few values of a large tensor, such as a cache. Their places are then constants."""
        x: Tensor = arguments["self"]
        storage = self.memory.storage_of(x)
        is_given = storage is None or storage in self.tape.given or storage in self.rewritten
        if not (rule.written and is_given and x.numel() >= LARGE and rule.written(arguments)):
            return None
        if not private.is_mutable(op):
            x = self._cast(torch.ops.aten.clone.default, {"self": x})
        offsets, values = rule.written(arguments | {"self": x})  # type: ignore[misc]
        self._write(x, values, offsets)
        return x

    def _mean(self, op: Any, rule: Rule, args: Any, kwargs: dict[str, Any]) -> Any:
        """Records the op's meaning, and gives its result."""
        meaning = rule.meaning or private.decomposition_table.get(op)
        if not meaning and private.can_decompose(op):
            meaning = op.decompose
        narrow = _kept_in(rule, args)
        if narrow and not settings.current.get().rounds_to:
            self.tape.narrow_ops.add(op.overloadpacket.__name__)
        if not self.expanding:
            self.line = self.lines.current()
        result = NotImplemented
        self.expanding.append(op)
        try:
            if meaning and self.expanding.count(op) <= DEEPEST_RECURSION:
                with settings.setting(rounds_to=narrow) if narrow else nullcontext():  # noqa: SIM117
                    with dispatching_to(self):
                        result = meaning(*args, **kwargs)
        finally:
            self.expanding.pop()
        if result is NotImplemented:
            raise NotImplementedError(
                f"tolcal does not know the error of {op}, and PyTorch does not decompose it. "
                "State what it computes with tolcal.register(op, function), or use assert_kernel."
            )
        return result

    def _shape_alone(self, x: Tensor) -> Tensor:
        place = self.memory.place_of(x)
        flat = torch.empty(x.untyped_storage().nbytes() // x.itemsize, dtype=x.dtype, device="meta")
        self.memory.bind(flat, place.storage)
        return flat.as_strided(place.shape, place.strides, place.offset)

    def _adopt(self, native: Any, meant: Any) -> Any:
        """The function goes on with PyTorch's own result, which stands for the meaning's."""
        if not isinstance(native, Tensor):
            return native if meant is None or not isinstance(meant, Tensor) else meant
        if meant is None or not meant.numel() or self.memory.storage_of(native):
            return native  # it is unused, or a view of an operand
        if native.numel() != meant.numel():
            return native if meant.is_meta else meant
        if native.is_complex():
            return meant
        with dispatching_to(self):
            meant = meant.reshape(native.shape)
        self._define(native, meant)
        self.memory.note_made(native)
        return native

    def expand(self, op: Any, rule: Rule, args: Any, kwargs: dict[str, Any]) -> Any:
        tensors = [x for x in leaves((args, kwargs)) if isinstance(x, Tensor)]
        is_large = rule.needs_no_values and any(
            x.numel() > slice_size(x.device) // 8 and not x.is_meta for x in tensors
        )
        is_random = torch.Tag.nondeterministic_seeded in getattr(op, "tags", ())
        runs_natively = rule.runs_natively and (rule.needs_no_values or not is_random)
        if not runs_natively or (self.expanding and not is_large):
            return self._mean(op, rule, args, kwargs)
        for x in tensors:  # so that a result that is a view of one is known as such
            if not x.is_complex():
                self.memory.place_of(x)
        spare = list(args)
        for i, name in enumerate(_schema_of(op)[0][: len(args)] if rule.updates else ()):
            spare[i] = args[i].clone() if name in rule.updates and args[i] is not None else args[i]
        try:
            native = op(*spare, **kwargs)
        except NotImplementedError:  # this device has no such kernel
            return self._mean(op, rule, args, kwargs)
        self._tell(op, rule, args, kwargs, native)
        if is_large:
            self.memory.stands_for = tensors[0].device
            args, kwargs = map_only(Tensor, self._shape_alone, (args, kwargs))
        meant = _listed(self._mean(op, rule, args, kwargs))
        if isinstance(native, Tensor):
            return self._adopt(native, meant[0])
        meant += [None] * (len(native) - len(meant))
        return type(native)(map(self._adopt, native, meant))

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if types and any(map(wraps_tensors, types)):
            return NotImplemented
        self.ledger.note_call(func, args, kwargs)
        rule = rule_of(func)
        if rule.kind is Kind.UNRECORDED:
            return func(*args, **kwargs)
        arguments = dict(zip(_schema_of(func)[0], args, strict=False), **kwargs)
        if rule.written and (y := self._write_a_little(func, rule, arguments)) is not None:
            return y
        rule = (rule.variant and rule.variant(arguments)) or rule
        if rule.respells and rule.meaning:
            with dispatching_to(self):
                return rule.meaning(*args, **kwargs)
        match rule.kind:
            case Kind.EXPANDED:
                return self.expand(func, rule, args, kwargs)
            case Kind.FILL:
                return self._fill(func, rule, arguments)
            case Kind.CAST:
                return self._cast(func, arguments)
            case Kind.WRITE:
                self._write(arguments["self"], arguments["src"])
                return arguments["self"]
        return self._record(func, rule, arguments)
