"""Supplying the library's judge with the runs of a comparison that a test has already made."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._arrays.kinds import as_output, nudge_in_place
from .._binding import c
from .._kernels.inputs import Inputs, Values
from .._kernels.kernel import Kernel, Result
from .._kernels.reference import Reference
from .._kernels.supplier import Supplier
from .._torch import private
from .comparison import Unjudged, reason_for
from .log import Log
from .memory import Value, rms
from .recover import Recovered
from .replay import Replay, can_be_replayed
from .trace import behind

# An error that grows this many times, to within as many of the nudge's own effect, is no rounding.
ASTRAY = 16


class KernelRun(NamedTuple):
    actual: Tensor
    inputs: Sequence[Tensor] | None = None  # the reference's, if they are not the library's


Runner = Callable[[c.Nudging], KernelRun]


@contextmanager
def undisturbed() -> Iterator[None]:
    """The test's fixtures are still set up, with any modes and filters that they entered."""
    with private.without_modes(), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        with torch.no_grad(), private.without_autocast():
            yield


class Replayer:
    """Runs the kernel's logged steps. Equal values are nudged alike, so its own copy of an input
    stays the twin of the reference's. A value that only one side has stays as it is."""

    def __init__(self, log: Log, recovered: Recovered) -> None:
        self.recovered = recovered
        self.steps = behind(log, [recovered.kernel_value], ends=recovered.shared)
        self.kernel: Replay | None = None
        loaded = (step for step in self.steps if step in recovered.shared or step.arguments is None)
        own = {y.digest for step in loaded for y in self.steps[step]}
        self.common = own & {x.digest for x in recovered.reference.values}

    def still(self) -> list[int]:
        values = self.recovered.reference.values
        return [i for i, x in enumerate(values) if x.digest not in self.common and self.can_run()]

    def can_run(self) -> bool:
        return can_be_replayed([step for step in self.steps if step not in self.recovered.shared])

    def _replay(self) -> Replay:
        recovered = self.recovered
        if not self.can_run():
            raise Unjudged(f"{recovered.kernel} cannot be replayed")
        kernel = Replay(self.steps, recovered.shared, recovered.kernel_value, {})
        if not kernel.reproduces(recovered.kernel_value.tensor()):
            raise Unjudged("a replay of the kernel does not give its values")
        return kernel

    def _nudged(self, x: Value, nudging: c.Nudging) -> Tensor:
        copy = x.tensor()
        if x.digest in self.common and x.place.is_float:
            copy.copy_(nudge_in_place(copy.resolve_conj().contiguous(), nudging))
        return copy.to(x.place.storage.device)

    def __call__(self, nudging: c.Nudging) -> KernelRun:
        kernel = self.kernel = self.kernel or self._replay()
        y = kernel(*(self._nudged(x, nudging) for x in kernel.values))
        return KernelRun(
            y.cpu().to(self.recovered.actual.dtype).reshape(self.recovered.actual.shape)
        )


def _errors(actual: Any, exact: Any) -> Tensor:
    return (torch.as_tensor(actual).cpu().double() - torch.as_tensor(exact).cpu()).nan_to_num(
        0, 0, 0
    )


class ComparisonSupplier(Supplier):
    """It also keeps each output's noise, which the tolerances must allow for."""

    def __init__(self, recovered: Recovered, runner: Runner, still: Sequence[int] = ()) -> None:
        inputs = Inputs(recovered.reference.inputs, {}, still)
        super().__init__(
            Kernel(runner, (), inputs, poison=False),
            Reference(recovered.reference, (), inputs, is_pure=True),
            words={},
            options=c.Options(equal_nan=True, advice=c.AS_KEYWORDS, keep_arrays=True),
        )
        self.runner, self.logged = runner, KernelRun(recovered.actual)
        self.made = self.logged
        self.refusal: str | None = None
        self.size: float | None = None  # of the nudges whose runs are counted
        self.runs, self.squares, self.plain_squares = 0, torch.zeros(()), torch.zeros(())
        self.begin(self.run_kernel(c.NudgedRun()))

    def values_for(self, asked: c.NudgedRun) -> Values:
        if asked.has_same_inputs:
            return self.values
        if not asked.wants & c.WANTS_KERNEL:
            return super().values_for(asked)
        self.made = self.runner(asked.nudging) if asked.nudging.run else self.logged
        if self.made.inputs is None:
            return super().values_for(asked)
        if [x.shape for x in self.made.inputs] != [x.shape for x in self.inputs.arrays]:
            raise Unjudged("the shapes change when the test is run again")
        return Values(list(self.made.inputs), self.inputs.given.layouts, [])

    def run_kernel(self, asked: c.NudgedRun) -> Result:
        self.first_result = None
        return Result({"": as_output(self.made.actual)}, {})

    def _require_nearness(self, errors: Tensor, exact: Any, plain: Any) -> None:
        """Nudged runs mean nothing unless both sides had the first run's inputs, a little moved."""
        given = self.given
        moved, error = rms(_errors(exact, given.exact[0])), rms(errors)
        at_first = rms(_errors(given.actual[0], given.exact[0]))
        usual = max(at_first, rms(_errors(plain[0], exact))) if plain else at_first
        if error > moved / ASTRAY > 0 and error > ASTRAY * usual > 0:
            raise Unjudged("the kernel does not follow the nudges as the reference does")

    def make_run(self, asked: c.NudgedRun) -> tuple[list[Any], list[Any], list[Any] | None]:
        actual, exact, plain = super().make_run(asked)
        if asked.wants & c.WANTS_KERNEL and asked.nudging.run:
            errors = _errors(actual[0], exact[0])
            self._require_nearness(errors, exact[0], plain)
            self.refusal, self.size = None, self.size or asked.nudging.size
            if asked.nudging.size == self.size:
                self.runs, self.squares = self.runs + 1, self.squares + errors.square()
            if asked.nudging.size == self.size and plain and self.first is None:
                self.plain_squares = self.plain_squares + _errors(plain[0], exact[0]).square()
        return actual, exact, plain

    def describe(self, error: Exception) -> str:
        self.refusal = reason_for(error)
        return self.refusal

    def noise(self, is_faulty: bool) -> Tensor | None:
        """What no allowance covers: a sound kernel's, and that of a reference with no model."""
        squares = self.plain_squares if is_faulty else self.plain_squares + self.squares
        return (
            (squares / self.runs).sqrt().expand(self.given.actual[0].shape) if self.runs else None
        )
