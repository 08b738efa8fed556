"""Running the tested model, and judging each paired module's call as it returns."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .._arrays.random_state import RandomState
from .._arrays.trees import map_leaves
from .._host.memory import is_out_of_memory
from .._host.progress import Progress
from .._kernels.report import KernelReport
from .._kernels.saved import FailingInputs
from .._torch import devices
from .arguments import Arguments, is_leaf, tensors_in
from .frames import Frame
from .layers import Layer
from .modules import Call, ModuleState, children_of, home_of, is_opaque, joined, standing_in
from .ops import op_at_fault
from .rehearsal import Like, Rehearsal, sample_of
from .sides import Diverges, Side, autocasting
from .subject import Half, Subject
from .weights import WeightComparison, compare_weights, stored_bits
from .words import DEFAULT_FALSE_ALARM, Words

# Quantising to b bits leaves an error of a step over sqrt(12), where 2^b steps span twice the
# largest weight. With that at 14 times the RMS, as one scale for a whole matrix may have it, this
# is 2^(3 - b).
QUANTISING_BITS_LOST, COARSEST_QUANTISING = 3, 0.25
# An error of this share of the RMS leaves one decimal digit; the library's USELESS_ERROR.
RUINOUS_CAST = 2**-4


def _own_modules(
    module: nn.Module, apart: Callable[[nn.Module], bool], path: str = ""
) -> dict[str, nn.Module]:
    """It, and those inside it that are not judged apart."""
    if is_opaque(module):
        return {
            joined(path, name.replace("_orig_mod", "").strip(".")).rstrip("."): x
            for name, x in module.named_modules()
        }
    found = {path: module}
    for name, child in children_of(module).items():
        found |= {} if apart(child) else _own_modules(child, apart, joined(path, name))
    return found


def _judged(
    subject: Subject, sides: tuple[Side, Side], words: dict[str, Any]
) -> KernelReport | None:
    """A module is not imprecise if the reference's own code is as noisy in the same types."""
    report = subject.judge(*sides, words)
    if report is not None and report.verdict == "imprecise":
        with suppress(Exception), subject.in_tested_types(*sides) as narrow:
            return subject.judge(sides[0], narrow, words) or report
    return report


def _products_in(half: Half) -> set[str]:
    """The kinds that its weights are for, as PyTorch's flags for TF32 name them."""
    kinds = set()
    for module in half.own.values():
        ranks = {x.ndim for x in module.parameters(recurse=False)}
        if isinstance(module, nn.RNNBase):
            kinds.add("rnn")
        elif ranks - {0, 1}:
            kinds.add("convolution" if max(ranks) > 2 else "matmul")
    return kinds


def _distance(sample: Tensor | None, reference: Tensor | None) -> float:
    if sample is None or reference is None or sample.shape != reference.shape:
        return math.nan
    is_finite = reference.abs() < 2.0**15  # and no mask's fill
    return float((sample - reference)[is_finite].norm() / reference[is_finite].norm())


class Walk:
    def __init__(self, pairs: Mapping[str, tuple[nn.Module, nn.Module]], words: Words) -> None:
        """`pairs` has the tested module and its reference, by the first one's path."""
        self.pairs, self.words = pairs, words
        self.layers: list[Layer] = []
        self.failing_inputs: FailingInputs | None = None
        self.open: list[Frame] = []
        self.made: Counter[str] = Counter()
        self.is_judging = False
        self.comparisons: dict[int, WeightComparison] = {}
        self.port: Callable[[nn.Module, Arguments], nn.Module] | None = (
            None  # for all but the model itself
        )

    def run(self, ours: Any, theirs: Any) -> None:
        """Each is a model's arguments and keywords."""
        model, reference = self.pairs[""]
        self.tested = Rehearsal({path: pair[0] for path, pair in self.pairs.items()}).run(
            model, *ours
        )
        self.reference = Rehearsal(
            {path: pair[1] for path, pair in self.pairs.items()}, self.tested
        ).run(reference, *theirs)
        self.total = sum(map(len, self.tested.calls.values()))
        self.device = next(
            (x.device.type for x in (home_of(model), *tensors_in(ours).values()) if x is not None),
            "cpu",
        )
        self.progress = Progress()
        with ExitStack() as undo, torch.no_grad():
            undo.callback(self.progress.end)
            undo.enter_context(ModuleState(model.modules()))
            undo.enter_context(RandomState())
            for path, (module, _) in self.pairs.items():
                undo.enter_context(standing_in(module, partial(self._watched, path)))
            args, kwargs = Arguments(model, *ours).frozen().tree
            model(*args, **kwargs)

    def _replayed(self, path: str, number: int) -> list[str]:
        """The children that both sides call equally often. Experts are called as the tested model's
        router chooses, whatever the reference's own did."""
        ours, theirs = (each.call(path, number) for each in (self.tested, self.reference))
        if ours is None or theirs is None:
            return list(ours.children) if ours else []
        is_routed = theirs.ranks or any(
            call.ranks for child in theirs.children for call in self.reference.calls[child]
        )
        return [
            child
            for child, count in ours.children.items()
            if is_routed or theirs.children[child] == count
        ]

    def _half(self, path: str, side: int, replayed: list[str]) -> Half:
        children = {child: self.pairs[child][side] for child in replayed}
        apart = set(map(id, children.values()))
        module = self.pairs[path][side]
        return Half(module, _own_modules(module, lambda x: id(x) in apart), children)

    def _watched(self, path: str, real: Call, /, *args: Any, **kwargs: Any) -> Any:
        if self.is_judging:
            return real(*args, **kwargs)
        module, number = self.pairs[path][0], self.made[path]
        self.made[path] += 1
        half = self._half(path, 0, self._replayed(path, number))
        frame = Frame(
            path, number, list(half.own.values()), Arguments(module, args, kwargs), self.device
        )
        self.open.append(frame)
        frame.output = real(*args, **kwargs)
        self.open.pop()
        frame.is_random = module.training and frame.random.has_advanced()
        if self.open:
            self.open[-1].note_child(frame, frame.output)
        if not self.port or (path and self.failing_inputs is None):
            self.progress.show(path or "the model", len(self.layers) / self.total)
            self._take_layer(frame, half)
        return frame.output

    def _take_layer(self, frame: Frame, tested: Half) -> None:
        theirs = self.reference.call(frame.path, frame.number)
        reference = self._half(frame.path, 1, list(tested.children))
        layer = Layer(frame.path, type(tested.module).__name__)
        layer.accumulated = _distance(sample_of(frame.output), theirs.sample if theirs else None)
        layer.weights = sum(
            x.numel() for each in reference.own.values() for x in each.parameters(recurse=False)
        )
        types = {self.device, *(x.device.type for x in reference.module.parameters())}
        self.is_judging = True
        try:
            with (
                RandomState(),
                warnings.catch_warnings(),
                autocasting(
                    [(each, None) for each in types if torch.amp.is_autocast_available(each)]
                ),
            ):
                warnings.simplefilter("ignore")
                self._judge(layer, frame, tested, reference)
        except Diverges as error:
            layer.verdict, layer.text = "wrong", f"wrong: {error}\n"
        except Exception as error:
            if is_out_of_memory(error):
                raise
            layer.text = " ".join(f"{type(error).__name__}: {error}".split())
        finally:
            self.is_judging = False
        if layer.has_failed and self.failing_inputs is None:
            self.failing_inputs = FailingInputs(*frame.arguments.tree)
        self.layers.append(layer)

    def _why_not(self, frame: Frame, tested: Half) -> str | None:
        failed = [layer.path for layer in self.layers if layer.has_failed]
        inside = {id(x) for x in tested.own.values() if x is not tested.module}
        if any(id(self.pairs[path][0]) in inside for path in failed):
            return "it runs a module that has failed"
        tensors = (*tensors_in(frame.arguments.tree).values(), *frame.results.values())
        if failed and any(
            x.is_floating_point() and bool((x.isnan() | x.isposinf()).any()) for x in tensors
        ):
            return "an earlier failure has made its inputs NaN or infinite"
        return None

    def _compare_weights(self, layer: Layer, tested: Half, reference: Half) -> list[str]:
        """Returns those that the reference is to take from the tested model."""
        shared = []
        for path in (path for path in tested.own if path in reference.own):
            ours, theirs = tested.own[path], reference.own[path]
            found = self.comparisons.get(id(ours)) or compare_weights(ours, theirs)
            self.comparisons[id(ours)] = found
            shared += [joined(path, name) for name in found.casts]
            for name, distance in found.others.items() if not path else ():
                if self.words.quantised[layer.path] and distance <= COARSEST_QUANTISING:
                    shared.append(name)
                    layer.remarks.append(f"its quantised {name} is off by {distance:.2g}")
                elif not self.words.approximation[layer.path] and not self.port:
                    layer.verdict, layer.error = "wrong", distance
                    layer.text = (
                        f"wrong: its {name} is no cast of the reference's, "
                        f"but is off by {distance:.2g} of its RMS\n"
                        "  If it is quantised, say so with quantised=.\n"
                    )
        return shared

    def _words_for(self, layer: Layer, subject: Subject) -> dict[str, Any]:
        words, path, device = self.words, layer.path, subject.devices()[0]
        is_f32 = all(
            x.dtype == torch.float32 for x in subject.inputs.values() if x.is_floating_point()
        )
        implied = subject.frame.inner_autocast or (
            "tf32"
            if is_f32 and _products_in(subject.reference) & devices.tf32_ops(device)
            else None
        )
        approximation = words.approximation[path]
        if approximation is None and words.quantised[path] and not layer.remarks and layer.weights:
            bits = stored_bits(subject.tested.module, subject.reference.module)
            approximation = (
                min(2 ** (QUANTISING_BITS_LOST - int(bits)), COARSEST_QUANTISING)
                if bits < 12
                else None
            )
        return words.for_checks | {
            "precision": words.precision[path] or implied,
            "approximation": approximation,
            "false_alarm": (words.for_checks.get("false_alarm") or DEFAULT_FALSE_ALARM)
            / self.total,
        }

    def _verdict(
        self, layer: Layer, subject: Subject, sides: tuple[Side, Side]
    ) -> KernelReport | None:
        words = self._words_for(layer, subject)
        report = _judged(subject, sides, words)
        if (
            report is not None
            and not report.passed
            and subject.frame.is_random
            and _draw_otherwise(subject, sides)
        ):
            layer.remarks.append(
                "its dropout was switched off, since the two sides draw other masks"
            )
            for side, half in zip(sides, (subject.tested, subject.reference), strict=True):
                side.surroundings.append(partial(_not_training, half))
            report = _judged(subject, sides, words)
        if report is not None and not report.passed:
            with suppress(Exception):  # the verdict stands without it
                layer.op = op_at_fault(*sides, subject.inputs, words)
        elif report is not None and self.words.gradients and subject.has_gradients(sides[1]):
            fault = subject.fault_of_backward(sides[0])
            if fault and not subject.fault_of_backward(sides[1]):
                raise Diverges(fault)
            report = _judged(subject, sides, words | {"gradients": True})
        return report

    def _judge(self, layer: Layer, frame: Frame, tested: Half, reference: Half) -> None:
        if why := self._why_not(frame, tested):
            layer.text = why
            return
        shared = self._compare_weights(layer, tested, reference)
        if layer.has_failed:
            return
        if self.port:
            tested = Half(self.port(tested.module, frame.arguments), tested.own, {})
        home = home_of(reference.module)
        home = home_of(self.pairs[""][1]) if home is None else home
        usual = Like() if home is None else Like(home.dtype, home.device)
        results = {
            child: [
                self._their_results(child, i, call.results, usual)
                for i, call in enumerate(frame.children[child])
            ]
            for child in tested.children
        }
        subject = Subject(frame, tested, reference, shared)
        setting = self.reference.call(frame.path, frame.number), results, usual
        with subject.sides(*setting) as sides:
            report = self._verdict(layer, subject, sides)
        layer.remarks += subject.remarks
        layer.verdict, layer.error = (
            (report.verdict, report.relative_error) if report is not None else ("right", 0)
        )
        if report is not None and not report.passed:
            layer.text = report.text
        elif narrowed := subject.narrowed_buffers():
            self._weigh_cast(layer, subject, setting, narrowed)

    def _weigh_cast(self, layer: Layer, subject: Subject, setting: Any, names: list[str]) -> None:
        """The reference was given the same casts. But a table, such as RoPE's frequencies, may need
        every bit that it has."""
        results = []
        for shared in subject.shared, [name for name in subject.shared if name not in names]:
            own = Subject(subject.frame, subject.tested, subject.reference, list(shared))
            with own.sides(*setting) as (_, reference):
                subject.frame.random.restore()
                results.append(sample_of(list(reference(**own.inputs).values())))
        moved = _distance(results[0], results[1])
        if moved > max(RUINOUS_CAST, self.words.approximation[layer.path] or 0):
            layer.verdict, layer.error = "imprecise", moved
            layer.text = (
                f"imprecise: the cast of its buffer {' and '.join(names)} moves its result by "
                f"{moved:.2g} of the RMS\n  Keep that buffer in the reference's type.\n"
            )

    def _their_results(self, child: str, number: int, ours: Any, usual: Like) -> Any:
        """How the reference's child lays its results out."""
        theirs = self.reference.call(child, number)
        return (
            theirs.results
            if theirs
            else map_leaves(lambda y: usual if isinstance(y, Like) else y, ours, is_leaf)
        )


@contextmanager
def _not_training(half: Half) -> Iterator[None]:
    """The side's own state puts the modules back."""
    for module in half.own.values():
        module.training = False
    yield


def _draw_otherwise(subject: Subject, sides: tuple[Side, Side]) -> bool:
    """A dropout that zeroes the same places on both sides has been judged fairly."""
    zeros = []
    for side in sides:
        subject.frame.random.restore()
        zeros.append(next(iter(side(**subject.inputs).values())).cpu() == 0)
    return not zeros[0].any() or not zeros[0].equal(zeros[1])
