"""A PyTorch function, as a computation for the library's judge."""

import ctypes
import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.dlpack import from_dlpack

from .. import _c
from .._arrays import View, is_foreign, view_of
from .._report import Report, ToleranceWarning, take_report
from .._rerun import origins
from .._rerun.assumptions import Assumptions
from .._rerun.noise import Noise
from .._rerun.player import Player
from .._words import make_spec, word_value
from . import devices, pairing
from .record import Tape, record

ONE_OP_WORDS = (
    "op n outputs scale scale_b scale_c dtype_b alpha beta signs reference reference_order"
)

# Turns an evaluation's outputs into what the judge compares. It is told if they are the reference.
Adapter = Callable[[list[Tensor], bool], list[Tensor]]


def as_tensor(x: Any) -> Any:
    if is_foreign(x):
        return from_dlpack(x)
    if not isinstance(x, np.ndarray | np.generic):
        return x
    copy = np.array(x, x.dtype.newbyteorder("="), order="C")
    if not hasattr(torch, x.dtype.name):  # fp4 and fp6, all of whose values e4m3 holds
        return torch.from_numpy(copy.astype(np.float32)).to(torch.float8_e4m3fn)
    bits = torch.from_numpy(copy.view(f"i{copy.itemsize}"))
    return bits.view(getattr(torch, x.dtype.name))


def _as_output(y: Any) -> Tensor:
    if callable(y):
        raise TypeError("the first argument is the kernel's result, and not the kernel")
    y = as_tensor(y)
    return y if isinstance(y, Tensor) else torch.tensor(y, device="cpu")


class Evaluator:
    """Answers the library's trials."""

    def __init__(self, player: Player, found: Assumptions, adapt: Adapter) -> None:
        self.player, self.found, self.adapt = player, found, adapt
        self.views: list[View] = []
        self.error: BaseException | None = None

    def _values(self, trial: _c.Trial) -> list[Tensor]:
        if trial.kind == _c.TRIAL_REFERENCE:
            found = replace(self.found, spec=_c.Spec.from_buffer_copy(trial.spec.contents))
            values = self.player.reference(found)
            trial.notes, trial.has, trial.profile = found.notes, found.has, found.profile
            return values
        if trial.kind == _c.TRIAL_NOISY:
            return self.player.noisy(Noise(trial.seed, trial.shared))
        if trial.kind != _c.TRIAL_REPLAY:
            raise ValueError("worst_case needs a graph in C, or an array as the reference")
        if trial.narrow == word_value("dtype", "tf32"):
            trial.text = b"the factors"
            return self.player.replay_in_tf32(truncates=trial.site > 0)
        sites = self.player.sites()
        if trial.site >= len(sites):
            return []
        site = sites[trial.site]
        trial.text = (
            f"the result of op {self.player.runners.index(site) + 1} ({site.step.name})".encode()
        )
        narrow = torch.float16 if trial.narrow == word_value("dtype", "f16") else torch.bfloat16
        return self.player.replay(site, narrow)

    def __call__(self, _: object, pointer: Any) -> int:
        trial = pointer.contents
        try:
            with torch.no_grad(), torch.autocast("cpu", enabled=False):
                values = self._values(trial)
                values = values and self.adapt(values, trial.kind == _c.TRIAL_REFERENCE)
            self.views = [view_of(y) for y in values]
        except BaseException as error:  # it cannot pass through C, and is raised again after
            self.error = error
            return _c.INVALID
        for i, view in enumerate(self.views):
            trial.values[i] = view.struct
        return _c.OK


def _record(function: Callable[..., Any], inputs: tuple[Any, ...], words: dict[str, Any]) -> Tape:
    for name in ONE_OP_WORDS.split():
        if name in words:
            raise TypeError(
                f"{name} describes one op, whereas a function says all that itself. "
                f"If it is an argument of the function, pass kwargs={{{name!r}: ...}}."
            )
    kwargs = words.pop("kwargs", {})
    make_spec(words)  # names a stray keyword before the function can miss it
    return record(function, *tree_map(as_tensor, (inputs, kwargs)))


def _assume(tape: Tape, words: dict[str, Any], options: _c.Options) -> Assumptions:
    """What the inputs' device implies. It goes into the words, or else into the report's head."""
    used = [storage.device for storage in tape.storages]
    device = next((d for d in used if d.type != "cpu"), torch.device("cpu"))
    unit = words["unit"] = words.get("unit") or devices.unit_of(device)
    tf32_ops = set() if "dtype" in words else devices.tf32_ops(device)
    products = origins.narrow_products(tape)
    in_cores = {t for t in set(products.values()) if devices.has_core(unit, t)}
    narrow = {step: t for step, t in products.items() if t in in_cores}
    said = [options.message.decode()] if options.message else []
    if tf32_ops:
        said.append(f"TF32 allowed in {' and '.join(sorted(tf32_ops))}")
    if any(t.itemsize == 1 for t in narrow.values()) and not words.get("promote_every"):
        said.append(f"fp8 taken as promote_every={origins.USUAL_PROMOTION}")
    if tape.narrow_ops:
        said.append(f"16-bit roundings allowed inside {', '.join(sorted(tape.narrow_ops))}")
    if pairing.gives_rankings(tape):
        said.append("indices compared as they are (assert_top_k allows for near ties)")
    options.message = ", ".join(said).encode() or None
    return Assumptions(make_spec(words), tf32_ops, narrow)


def _judge(
    actual: list[View], player: Player, adapt: Adapter, words: dict[str, Any], options: _c.Options
) -> Report:
    assumptions = _assume(player.tape, words, options)
    evaluator = Evaluator(player, assumptions, adapt)
    count = len(actual)
    names = [str(i).encode() if count > 1 else None for i in range(count)]
    computation = _c.Computation(
        evaluate=_c.Evaluator(evaluator),
        outputs=(_c.Array * count)(*(view.struct for view in actual)),
        output_count=count,
        names=(ctypes.c_char_p * count)(*names),
    )
    report = ctypes.POINTER(_c.Report)()
    _c.library.tolcal_check_reruns_sized(
        *_c.sized(assumptions.spec),
        *_c.sized(computation),
        *_c.sized(options),
        ctypes.byref(report),
    )
    if evaluator.error:
        _c.library.tolcal_report_free(report)
        raise evaluator.error
    return take_report(report, [view.shape for view in actual])


def check(
    actual: Any,
    function: Callable[..., Any],
    inputs: tuple[Any, ...],
    words: dict[str, Any],
    options: _c.Options,
) -> Report:
    def reference(*args: Any, **kwargs: Any) -> Any:
        return pairing.keyed_as(actual, function(*args, **kwargs))

    tape = _record(reference, inputs, words)
    outputs = [_as_output(y) for y in tree_leaves(actual) if y is not None]
    pairing.require_pairs(outputs, tape)
    for doubt in pairing.doubts(outputs, tape, "out" in words):
        warnings.warn_explicit(doubt, ToleranceWarning, os.fsdecode(options.file), options.line)
    player = Player(tape, [y.dtype for y in outputs])
    return _judge([view_of(y) for y in outputs], player, lambda values, _: values, words, options)


def check_top_k(
    indices: Any,
    scores: Callable[..., Any],
    inputs: tuple[Any, ...],
    dim: int,
    words: dict[str, Any],
    options: _c.Options,
) -> Report:
    """The judge is shown the exact scores at the kernel's indices, and at the right ones."""
    tape = _record(scores, inputs, words)
    given = _as_output(indices[1] if isinstance(indices, tuple) else indices)
    if len(tape.outputs) != 1 or given.is_floating_point():
        raise TypeError(
            "top-k takes integer indices, and a function that gives one tensor of scores"
        )
    shape = list(tape.outputs[0].shape)
    given = (given.unsqueeze(dim) if given.ndim < len(shape) else given).long().movedim(dim, -1)
    extent = shape.pop(dim)
    if list(given.shape[:-1]) != shape or given.shape[-1] > extent:
        raise ValueError(f"indices {tuple(given.shape)} do not fit scores {tape.outputs[0].shape}")
    given = given.sort().values
    is_usable = (given >= 0) & (given < extent)
    is_usable[..., 1:] &= given.diff() != 0
    chosen = torch.empty(given.shape, dtype=torch.float64, device="cpu")
    exact: dict[str, Tensor] = {}

    def adapt(values: list[Tensor], is_reference: bool) -> list[Tensor]:
        x = values[0].movedim(dim, -1).double()
        if is_reference:
            places = given.to(x.device).clamp(0, extent - 1)
            exact["chosen"], order = x.gather(-1, places).sort(descending=True)
            exact["places"] = places.gather(-1, order)
            exact["right"] = x.topk(given.shape[-1]).indices
            chosen.copy_(exact["chosen"].where(is_usable.to(x.device).gather(-1, order), torch.nan))
        noise = (x.gather(-1, exact["places"]) - exact["chosen"]).nan_to_num(0, 0, 0)
        return [x.gather(-1, exact["right"]) - noise]

    return _judge([view_of(chosen)], Player(tape, [None]), adapt, words, options)
