"""The ways to play a step: exactly, or with noise too. replays.py has the others."""

from .assumptions import Assumptions
from .noise import Noise
from .rule import Arguments
from .runners import RUNNERS, exact_results
from .tape import Step, Storage
from .values import Value

Outputs = list[Value | None]


class Trial:
    """The reference alone."""

    reruns = 0

    def run(self, step: Step, arguments: Arguments) -> Outputs:
        return [y if y is None else Value(y) for y in exact_results(step, arguments)]

    def given(self, storage: Storage, x: Value) -> Value:
        return x


class Noisy(Trial):
    """The reference, and a batch of reruns beside it."""

    def __init__(self, noise: Noise, assumptions: Assumptions) -> None:
        self.noise, self.assumptions, self.reruns = noise, assumptions, noise.count

    def run(self, step: Step, arguments: Arguments) -> Outputs:
        if not step.role.varies:
            return super().run(step, arguments)
        exact = exact_results(step, arguments)
        self.noise.step = step.number
        reruns = RUNNERS[step.role.kind](step, arguments, exact, self.noise, self.assumptions)
        return [y if y is None else Value(y, each) for y, each in zip(exact, reruns, strict=True)]
