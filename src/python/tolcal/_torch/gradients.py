"""A kernel's gradients and its reference's, as two functions of the inputs."""

import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from .._arrays.copies import copies
from .._arrays.held import held_by
from .._arrays.random_state import same_random_numbers
from .._arrays.trees import (
    leaves,
    named_outputs,
    paired_with,
    paths_and_leaves,
    with_leaves,
)
from .record import argument_names, subscripted
from .state import leaving_no_trace

Function = Callable[..., Any]


def _differentiable(results: Any) -> list[Tensor]:
    return [y for y in leaves(results) if isinstance(y, Tensor) and y.requires_grad]


def _leaves_behind(results: Any) -> list[Tensor]:
    """Every tensor whose .grad a backward pass from these results would fill."""
    outputs = _differentiable(results)
    found = [y for y in outputs if y.grad_fn is None]
    pending: list[Any] = [y.grad_fn for y in outputs]
    seen = {None}
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            found += [node.variable] if hasattr(node, "variable") else []
            pending += [earlier for earlier, _ in reversed(node.next_functions)]
    return found


def _module_of(function: Function) -> nn.Module | None:
    owner = getattr(function, "__self__", function)
    return owner if isinstance(owner, nn.Module) else None


def _trained(module: nn.Module | None) -> dict[str, Tensor]:
    return {name: p for name, p in module.named_parameters() if p.requires_grad} if module else {}


def _is_copy(x: Tensor, y: Tensor) -> bool:
    return x.shape == y.shape and (torch.equal(x.to(y), y) or torch.equal(x, y.to(x)))


def _seeds(outputs: list[Tensor]) -> list[Tensor]:
    """From 1/2 to 2 in size, so that no output is left out, and with the 8 bits that bf16 holds, so
    that both sides are given the same values."""
    if len(outputs) == 1 and outputs[0].ndim == 0:
        return [torch.ones_like(outputs[0])]
    generator = torch.Generator().manual_seed(0)

    def draw(low: int, high: int, y: Tensor) -> Tensor:
        return torch.randint(low, high, y.shape, generator=generator, device="cpu").float()

    return [(draw(64, 256, y) * (draw(0, 2, y) * 2 - 1) / 128).to(y) for y in outputs]


class Gradients:
    """`kernel(*inputs)` and `reference(*inputs)` give dicts of gradients, such as "x.grad".

    `inputs` is the caller's, followed by the values of `kwargs`. `doubts` says what is left out.
    """

    def __init__(
        self,
        kernel: Function,
        reference: Function,
        inputs: tuple[Any, ...],
        kwargs: dict[str, Any],
        grad_outputs: Any = None,
        with_outputs: bool = False,
    ) -> None:
        if torch.is_inference_mode_enabled():
            raise RuntimeError("there are no gradients to check under torch.inference_mode()")
        self._kernel, self._reference = kernel, reference
        self._keywords, self._with_outputs = list(kwargs), with_outputs
        self.inputs = (*inputs, *kwargs.values())
        self.doubts: list[str] = []
        self._wanted = self._choose_inputs(argument_names(reference, len(inputs)) + list(kwargs))

        with leaving_no_trace(reference):
            results, own = self._forward(reference, copies(self.inputs))
        outputs = named_outputs(results)
        self._layout = {name: None if y is None else True for name, y in outputs.items()}
        paths = (subscripted(("result", *path)) for path, _ in paths_and_leaves(results))
        self._output_names = dict(zip(outputs, paths, strict=True))
        self._seeded = [name for name, y in outputs.items() if _differentiable(y)]
        if not self._seeded:
            raise ValueError("no output of the reference has a gradient")
        self.seeds = self._choose_seeds(outputs, grad_outputs)
        self._parameters = self._pair_parameters(self._captured(reference, results, own))

    def _choose_inputs(self, names: list[str]) -> dict[int, str]:
        """The names of those that are differentiated, by their place among the inputs' leaves."""
        floats = {
            i: (subscripted((names[path[0]], *path[1:])), x)
            for i, (path, x) in enumerate(paths_and_leaves(self.inputs))
            if isinstance(x, Tensor) and x.is_floating_point()
        }
        asked = {i: name for i, (name, x) in floats.items() if x.requires_grad}
        return asked or {i: name for i, (name, _) in floats.items()}

    def _choose_seeds(self, results: dict[str, Any], given: Any) -> list[Tensor]:
        outputs = [results[i] for i in self._seeded]
        if given is None:
            return _seeds(outputs)
        seeds = leaves(given)
        if len(seeds) == len(results):
            named = paired_with(dict.fromkeys(results, True), given, allows_none=True)
            self._seeded = [name for name in self._seeded if named[name] is not None]
            seeds, outputs = ([each[name] for name in self._seeded] for each in (named, results))
        seeds = [torch.as_tensor(seed).detach().clone() for seed in seeds]
        shapes = [[tuple(y.shape) for y in each] for each in (seeds, outputs)]
        if shapes[0] != shapes[1] or not seeds:
            raise ValueError(f"grad_outputs has shapes {shapes[0]}, but the outputs {shapes[1]}")
        return seeds

    def _forward(self, function: Function, inputs: tuple[Any, ...]) -> tuple[Any, list[Tensor]]:
        """Its results, and the inputs that are differentiated."""
        parts = leaves(inputs)
        for i in self._wanted:
            parts[i] = parts[i].detach().requires_grad_()
        own = [parts[i] for i in self._wanted]
        with torch.enable_grad():
            for i in self._wanted:
                parts[i] = _Writable.apply(parts[i])  # type: ignore[no-untyped-call]
            args = list(with_leaves(inputs, parts))
            kwargs = {name: args.pop() for name in reversed(self._keywords)}
            return function(*args, **kwargs), own

    @staticmethod
    def _captured(function: Function, results: Any, own: list[Tensor]) -> dict[str, Tensor]:
        """The weights that are no arguments, by name."""
        weights = _trained(_module_of(function))
        known = {id(x) for x in (*own, *weights.values())}
        names = {id(x): name for name, x in reversed(list(held_by(function)))}
        for x in _leaves_behind(results):
            if id(x) not in known:
                known.add(id(x))
                name = names.get(id(x), f"weight of shape {list(x.shape)}")
                weights[f"{name} ({len(weights)})" if name in weights else name] = x
        return weights

    def _pair_parameters(self, theirs: dict[str, Tensor]) -> dict[str, tuple[Tensor, Tensor]]:
        """The kernel's and the reference's. They pair up if they are one tensor, or hold the same
        values, or else have the same place in two modules."""
        with same_random_numbers(self._kernel, self.inputs):
            results, own = self._forward(self._kernel, copies(self.inputs))
        ours = self._captured(self._kernel, results, own)
        pairs: dict[str, tuple[Tensor, Tensor]] = {}

        def pair_up(matches: Callable[[str, str], bool]) -> None:
            for name in list(theirs):
                partners = [other for other in ours if matches(other, name)]
                if len(partners) > 1 and (partners[0], name) not in places:
                    self.doubts.append(
                        f"{name} has the same values as {' and '.join(partners)}, and was paired "
                        "with the first. Give them different values, or pass them as arguments."
                    )
                if partners:
                    pairs[name] = ours.pop(partners[0]), theirs.pop(name)

        order = list(theirs)
        in_modules = [_trained(_module_of(f)) for f in (self._kernel, self._reference)]
        places = set(zip(*in_modules, strict=False))
        for matches in (
            lambda a, b: ours[a] is theirs[b],
            lambda a, b: a == b and _is_copy(ours[a], theirs[b]),
            lambda a, b: _is_copy(ours[a], theirs[b]),
            lambda a, b: (a, b) in places,
        ):
            pair_up(matches)
        if not ours:  # so the kernel uses these very weights, and has lost their gradients
            pairs |= {name: (x, x) for name, x in theirs.items()}
        elif not theirs and ours.keys() <= in_modules[0].keys():
            pairs |= {name: (x, x) for name, x in ours.items()}
        else:
            self.doubts.append(
                f"The gradients of {', '.join([*ours, *theirs])} were not compared, since the "
                "other side has no weight with the same values. Pass them as arguments to both."
            )
        return {name: pairs[name] for name in (*order, *pairs) if name in pairs}

    def _run(self, side: int, function: Function, inputs: tuple[Any, ...]) -> dict[str, Any]:
        results, own = self._forward(function, inputs)
        given = paired_with(self._layout, results)
        named: dict[str, Any] = {}
        if self._with_outputs:  # a backward pass may overwrite them
            tensors = {name: y for name, y in given.items() if isinstance(y, Tensor)}
            named = {self._output_names[name]: y.detach().clone() for name, y in tensors.items()}
        seeded = [
            (given[name], seed.to(given[name], copy=True))
            for name, seed in zip(self._seeded, self.seeds, strict=True)
            if given[name].requires_grad
        ]
        if not seeded:
            raise ValueError(f"no output of the {('kernel', 'reference')[side]} has a gradient")
        outputs, seeds = zip(*seeded, strict=True)
        weights = [pair[side] for pair in self._parameters.values()]
        # A weight may reach the function through ops that the caller's own backward pass needs.
        gradients = torch.autograd.grad(
            outputs, own + weights, seeds, retain_graph=bool(weights), materialize_grads=True
        )
        names = [f"{name}.grad" for name in (*self._wanted.values(), *self._parameters)]
        return named | dict(zip(names, (y.to_dense() for y in gradients), strict=True))

    def kernel(self, *inputs: Any) -> dict[str, Any]:
        """It may overwrite the inputs."""
        return self._run(0, self._kernel, inputs)

    def reference(self, *inputs: Any) -> dict[str, Any]:
        return self._run(1, self._reference, inputs)

    def reference_from(self, seeds: list[Tensor], *inputs: Any) -> dict[str, Any]:
        """The same, with the outputs' gradients as one more input."""
        own = copy.copy(self)
        own.seeds = seeds
        return own.reference(*inputs)


class _Writable(torch.autograd.Function):
    """The same memory, as a tensor that is no leaf, so that a function may work on it in place."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return x.detach()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return gradients[0]
