"""Making the two sides of one finished call, and judging them."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .._arrays.kinds import have_same_bits
from .._arrays.trees import Path, dotted, leaves
from .._host.memory import is_out_of_memory
from .._kernels.checks import judge_quietly
from .._kernels.report import KernelReport
from .._torch import devices
from .arguments import Arguments, is_stateful, kind_of, with_tensors
from .frames import Frame
from .modules import ModuleState, home_of, tensors_of
from .rankings import Rankings, following_at_ties, repeating
from .rehearsal import Like, Rehearsed
from .sides import Replayed, Side, autocasting, choose_outputs

# A linear layer with more weights than this is judged on a sample of its rows, of this many
# weights.
HUGE, SAMPLED_WEIGHTS = 1 << 24, 1 << 21


@dataclass
class Half:
    """One model's part in a call."""

    module: nn.Module
    own: dict[str, nn.Module]  # it and the others whose code counts as its own, by their paths
    children: dict[str, nn.Module]  # those that are replayed, by their paths in the tested model


def _tensors(half: Half) -> dict[str, tuple[nn.Module, str, Tensor]]:
    return {
        f"{path}.{name}".lstrip("."): (owner, name, x)
        for path, owner in half.own.items()
        for name, x in tensors_of(owner).items()
    }


class Subject:
    def __init__(self, frame: Frame, tested: Half, reference: Half, shared: list[str]) -> None:
        """The reference is to use the tested model's values of the `shared` weights."""
        self.frame, self.tested, self.reference, self.shared = frame, tested, reference, shared
        activations = {name: x for name, x in frame.arguments.leaves.items() if kind_of(x)}
        self.sources = {name: f"argument {dotted(name)}" for name in activations}
        used = {
            source
            for path in tested.children
            for call in frame.children[path]
            for source in call.sources.values()
        }
        self.inputs = {self.sources[name]: x for name, x in activations.items()}
        self.inputs |= {name: y for name, y in frame.results.items() if name in used}
        self.remarks: list[str] = []
        self.is_sampled = False

    # ---- The sides ----

    def _changed_buffers(self) -> list[str]:
        """Those of floats that the real call changed. It must not yet have been undone."""
        before = {id(x): value for x, value in self.frame.state.values}
        theirs = _tensors(self.reference)
        return [
            name
            for name, (_, _, x) in _tensors(self.tested).items()
            if name in theirs
            and not isinstance(x, nn.Parameter)
            and x.is_floating_point()
            and not (id(x) in before and have_same_bits(x, before[id(x)]))
        ]

    def narrowed_buffers(self) -> list[str]:
        """The shared ones that the tested model holds in fewer bits."""
        ours, theirs = _tensors(self.tested), _tensors(self.reference)
        pairs = ((name, ours[name][2], theirs[name][2]) for name in self.shared if name in theirs)
        return [
            name
            for name, x, y in pairs
            if not isinstance(x, nn.Parameter) and x.is_floating_point() and x.itemsize < y.itemsize
        ]

    def _rewritten(self, arguments: Arguments) -> set[int]:
        caches = [x for x in arguments.leaves.values() if is_stateful(x)]
        tensors = [x for x in leaves(caches) if isinstance(x, Tensor)]
        flags = self.frame.rewritten()
        return {id(x) for i, x in enumerate(tensors) if len(flags) != len(tensors) or flags[i]}

    def _side(
        self,
        half: Half,
        arguments: Arguments,
        replays: dict[str, list[Replayed]],
        changed: list[str],
    ) -> Side:
        tensors = _tensors(half)
        return Side(
            module=half.module,
            arguments=arguments,
            sources={
                name: self.sources[name]
                for name, x in arguments.leaves.items()
                if isinstance(x, Like)
            },
            children={path: (child, replays[path]) for path, child in half.children.items()},
            state=ModuleState(half.own.values()),
            buffers=[(name, *tensors[name][:2]) for name in changed if name in tensors],
            rewritten=self._rewritten(arguments),
        )

    def _references_arguments(self, rehearsed: Rehearsed | None, usual: Like) -> Arguments:
        """Its own, but for the activations and the caches, which are the tested model's."""
        ours = self.frame.arguments.leaves

        def own(name: Path, x: Any) -> Any:
            is_theirs = rehearsed is None or isinstance(x, Like)
            if is_theirs and is_stateful(ours.get(name)):
                return with_tensors(ours[name], usual)
            if is_theirs and kind_of(ours.get(name)):
                return x if isinstance(x, Like) else usual
            return ours.get(name) if is_theirs else x

        return copy.copy(
            rehearsed.arguments if rehearsed and rehearsed.arguments else self.frame.arguments
        ).replace(own)

    def _share_weights(self, undo: ExitStack) -> None:
        ours, theirs = _tensors(self.tested), _tensors(self.reference)
        for name in (name for name in self.shared if name in ours and name in theirs):
            x, y = ours[name][2], theirs[name][2]
            if x is not y and x.shape == y.shape and x.itemsize <= y.itemsize:
                undo.callback(setattr, y, "data", y.data)
                y.data = x.detach().to(y.device, y.dtype)

    def _sample_rows(self, undo: ExitStack) -> Tensor | None:
        """The reference computes only some rows. They are spread evenly, and include the last."""
        module = self.reference.module
        if (
            type(module) is not nn.Linear
            or module.weight.numel() <= HUGE
            or self.reference.children
        ):
            return None
        count = len(module.weight)
        rows = torch.linspace(
            0, count - 1, max(SAMPLED_WEIGHTS // module.in_features, 2), device="cpu"
        ).long()
        ours = dict(self.tested.module.named_parameters())
        for name, y in list(module.named_parameters()):
            x = ours[name] if name in self.shared and ours[name].itemsize <= y.itemsize else y
            undo.callback(setattr, module, name, y)
            setattr(
                module, name, nn.Parameter(x.detach()[rows.to(x.device)].to(y), requires_grad=False)
            )
        self.shared, self.is_sampled = [], True
        self.remarks.append(f"{len(rows)} of its {count} rows were judged")
        return rows

    @contextmanager
    def sides(
        self, rehearsed: Rehearsed | None, their_results: dict[str, list[Any]], usual: Like
    ) -> Iterator[tuple[Side, Side]]:
        """`usual` converts a tensor for the reference, where its rehearsal does not say how."""
        frame, changed = self.frame, self._changed_buffers()
        with ExitStack() as undo:
            undo.enter_context(
                ModuleState([*self.tested.own.values(), *self.reference.own.values()])
            )
            frame.state.restore()
            vars(self.reference.module).update(rehearsed.attributes if rehearsed else {})
            rows = (
                self._sample_rows(undo) if self.tested.module is not self.reference.module else None
            )
            self.shared += changed
            self._share_weights(undo)
            ours = copy.copy(frame.arguments).replace(
                lambda name, x: Like(x.dtype, x.device) if name in self.sources else x
            )
            theirs = {
                path: [
                    replace(call, results=results)
                    for call, results in zip(frame.children[path], their_results[path], strict=True)
                ]
                for path in self.reference.children
            }
            kernel = self._side(self.tested, ours, frame.children, changed)
            reference = self._side(
                self.reference, self._references_arguments(rehearsed, usual), theirs, changed
            )
            if rows is not None:
                kernel.select = lambda y: y[..., rows.to(y.device)]
            self._surround(kernel, reference, bool(rehearsed and rehearsed.ranks))
            yield kernel, reference

    @contextmanager
    def in_tested_types(self, kernel: Side, reference: Side) -> Iterator[Side]:
        """The reference's code, on the tested model's arguments and weights as they are."""
        ours, theirs = _tensors(self.tested), _tensors(self.reference)
        with ExitStack() as undo:
            for name in (name for name in self.shared if name in ours and name in theirs):
                y = theirs[name][2]
                undo.callback(setattr, y, "data", y.data)
                y.data = ours[name][2].detach().to(y.device)
            children = {
                path: (child, kernel.children[path][1])
                for path, (child, _) in reference.children.items()
            }
            yield replace(
                reference,
                arguments=kernel.arguments,
                sources=kernel.sources,
                children=children,
                rewritten=kernel.rewritten,
            )

    def devices(self) -> list[torch.device]:
        given = next(iter(self.inputs.values()), torch.empty(0, device="cpu"))
        homes = (home_of(half.module) for half in (self.tested, self.reference))
        return [(given if home is None else home).device for home in homes]

    def _surround(self, kernel: Side, reference: Side, ranks: bool) -> None:
        """Under the same autocast, the reference states where the kernel may round."""
        for side, device in zip((kernel, reference), self.devices(), strict=True):
            if self.frame.autocast and torch.amp.is_autocast_available(device.type):
                side.surroundings.append(partial(autocasting, [(device.type, self.frame.autocast)]))
        if not ranks:
            return
        eps = max(
            (torch.finfo(x.dtype).eps for x in self.inputs.values() if x.is_floating_point()),
            default=0,
        )
        chosen = Rankings()
        for side in kernel, reference:
            self.frame.random.restore()
            with chosen:
                side(**self.inputs)
            side.surroundings.append(partial(repeating, chosen.made))
            chosen = following_at_ties(chosen.made, eps)

    # ---- The verdict ----

    def _take_parameters(self, kernel: Side, reference: Side) -> dict[str, Tensor]:
        """As inputs they have one name on both sides, and so do their gradients."""
        ours, theirs, inputs = _tensors(self.tested), _tensors(self.reference), {}
        for name in (name for name in self.shared if name in ours and name in theirs):
            if isinstance(ours[name][2], nn.Parameter) and ours[name][2].is_floating_point():
                inputs[name] = ours[name][2].detach()
                for side, (owner, own, x) in (kernel, ours[name]), (reference, theirs[name]):
                    side.parameters[name] = owner, own, Like(x.dtype, x.device)
        return inputs

    def _differentiable(self, side: Side) -> tuple[list[Tensor], list[Tensor]]:
        """Its outputs that have a gradient, and its inputs that do."""
        inputs = {
            name: x.detach().requires_grad_(x.is_floating_point())
            for name, x in self.inputs.items()
        }
        with torch.enable_grad():
            outputs = [y for y in side(**inputs).values() if y.requires_grad]
        return outputs, [x for x in inputs.values() if x.requires_grad]

    def has_gradients(self, reference: Side) -> bool:
        return not self.is_sampled and bool(self._differentiable(reference)[0])

    def fault_of_backward(self, side: Side) -> str | None:
        """Why that side gives no gradients at all."""
        try:
            outputs, inputs = self._differentiable(side)
            if outputs and inputs:
                seeds = [torch.ones_like(y) for y in outputs]
                torch.autograd.grad(outputs, inputs, seeds, allow_unused=True)
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise
            return f"its backward pass raises {type(error).__name__}: {error}"
        return None if outputs else "it cuts the gradient, which the reference passes on"

    def judge(self, kernel: Side, reference: Side, words: dict[str, Any]) -> KernelReport | None:
        """None if the module only passes on what it is given."""
        outputs = []
        is_simple = (
            not kernel.children
            and not kernel.buffers
            and isinstance(self.frame.output, Tensor)
            and not any(map(is_stateful, kernel.arguments.leaves.values()))
        )
        for side in (
            ()
            if is_simple and type(self.tested.module) is type(self.reference.module)
            else (kernel, reference)
        ):
            self.frame.random.restore()
            outputs.append(side(**self.inputs))
        kernel.wanted = reference.wanted = choose_outputs(*outputs) if outputs else ["result 0"]
        if not kernel.wanted:
            return None
        device, home = self.devices()
        inputs = self.inputs | (
            self._take_parameters(kernel, reference) if words.get("gradients") else {}
        )
        own: dict[str, Any] = {"kwargs": {name: x.to(home) for name, x in inputs.items()}}
        if device != home and device.type == "cuda":
            own["unit"] = devices.unit_of(device)
        held = [
            [x for _, _, x in _tensors(half).values()] for half in (self.tested, self.reference)
        ]
        self.frame.random.restore()
        return judge_quietly(
            kernel, reference, (), own | words, holders=(held[0], held[1]), is_called_once=True
        )[0]
