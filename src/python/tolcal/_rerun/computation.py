"""A tape, as a computation for the library's judge."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from .._binding import c
from .._binding.callbacks import Callback, call_library
from .._binding.report import Report, ReportPointer
from .._binding.views import View, view_of
from .._binding.words import word_value
from .._host.progress import Progress
from .assumptions import Assumptions, Device
from .noise import Noise
from .player import Player
from .replays import ExtraCast, InParts, InTf32, Site, sites_of
from .resources import choose_batch
from .trials import Noisy, Trial
from .values import Value

# Turns an evaluation's outputs into what the judge compares. It is told if they are the reference.
Adapter = Callable[[list[Tensor], bool], list[Tensor]]

STEP_COST = 20_000  # Python's own time for a step, in values


@dataclass
class Experiment:
    """What has been played under one set of words."""

    assumptions: Assumptions
    reference: list[Tensor] = field(default_factory=list)
    reruns: dict[int, list[Tensor]] = field(default_factory=dict)  # by their seeds


class Computation:
    def __init__(self, player: Player, spec: c.Spec, device: Device, adapt: Adapter) -> None:
        self.player, self.spec, self.device, self.adapt = player, spec, device, adapt
        self.batch = choose_batch(player)
        self.progress = Progress(player.values_computed)
        self.experiments: dict[bytes, Experiment] = {}  # the caller's words, and the latest others
        self.views: list[View] = []
        self.keeps_reruns = True  # for a second call of `judge`, which then costs only what is new

    @cached_property
    def sites(self) -> list[Site]:
        return sites_of(self.player.tape)

    def _play(self, trial: Trial, task: str) -> list[Value]:
        self.progress.start(task)
        return self.player.play(trial, self.progress.tick)

    def _play_batch(self, experiment: Experiment, first_seed: int) -> None:
        seeds = range(first_seed, first_seed + self.batch)
        if not self.keeps_reruns:
            experiment.reruns.clear()
            self.views = []
        trial = Noisy(Noise(first_seed, self.batch), experiment.assumptions)
        outputs = self._play(trial, f"reruns {seeds[0]} to {seeds[-1]}")
        if not experiment.reference:
            experiment.reference = self.adapt([y.exact for y in outputs], True)
        for i, seed in enumerate(seeds):
            own = [y.exact if y.reruns is None else y.reruns[i] for y in outputs]
            experiment.reruns[seed] = self.adapt(own, False)

    def _experiment(self, spec: c.Spec) -> Experiment:
        key = bytes(spec)
        if key not in self.experiments:
            for other in list(self.experiments)[1:]:
                del self.experiments[other]
            experiment = Experiment(Assumptions(c.Spec.from_buffer_copy(spec), self.device))
            self._play_batch(experiment, 1)
            self.experiments[key] = experiment
        return self.experiments[key]

    def _replay(self, trial: c.Trial) -> tuple[Trial, str] | None:
        if trial.narrow == word_value("dtype", "tf32"):
            return InTf32(truncates=trial.site > 0), "the factors"
        narrow = torch.float16 if trial.narrow == word_value("dtype", "f16") else torch.bfloat16
        if trial.split_k or trial.block:
            in_parts = InParts(narrow, trial.split_k, trial.block, trial.rounds_total)
            return (in_parts, "the sums") if in_parts.bears_on(self.player.tape) else None
        if trial.site >= len(self.sites):
            return None
        return ExtraCast(self.sites[trial.site], narrow), self.sites[trial.site].text

    def _values(self, trial: c.Trial) -> list[Tensor]:
        if trial.kind == c.TRIAL_BOUNDS or trial.spec.contents.worst_case:
            raise ValueError("worst_case needs a graph in C, or an array as the reference")
        if trial.kind == c.TRIAL_REPLAY:
            if not (replay := self._replay(trial)):
                return []
            trial.text = replay[1].encode()[: c.MESSAGE_SIZE - 1]
            return self.adapt([y.exact for y in self._play(replay[0], "seeking a cause")], False)
        experiment = self._experiment(trial.spec.contents)
        if trial.kind == c.TRIAL_NOISY:
            if trial.seed not in experiment.reruns:
                self._play_batch(experiment, trial.seed)
            return experiment.reruns[trial.seed]
        found = experiment.assumptions
        trial.notes, trial.has, trial.profile = found.notes, found.has, found.profile
        trial.cost = self.player.cost + STEP_COST * len(self.player.tape.steps)
        return experiment.reference

    def _answer(self, trial: c.Trial) -> int:
        try:
            values = self._values(trial)
        except ValueError:
            if self.experiments and bytes(trial.spec.contents) not in self.experiments:
                return c.INVALID  # the words of a suspect do not apply to some op
            raise
        self.views = [view_of(y) for y in values]
        for i, view in enumerate(self.views):
            trial.values[i] = view.struct
        return c.OK

    def judge(self, outputs: list[View], names: list[str], options: c.Options) -> Report:
        count, report = len(outputs), ReportPointer()

        def call(callback: Callback) -> None:
            computation = c.Computation(
                evaluate=c.Evaluator(callback),
                outputs=(c.Array * count)(*(view.struct for view in outputs)),
                output_count=count,
                names=(ctypes.c_char_p * count)(*(name.encode() or None for name in names)),
            )
            c.library.tolcal_check_reruns(
                ctypes.byref(self.spec),
                ctypes.byref(computation),
                ctypes.byref(options),
                report.address,
            )

        try:
            call_library(call, self._answer)
        finally:
            self.progress.end()
            if not self.keeps_reruns:
                self.experiments, self.views = {}, []
        return report.take([view.shape for view in outputs])
