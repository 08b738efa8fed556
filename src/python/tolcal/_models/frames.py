"""What is kept of a call of the tested model while it is open, and until it has been judged."""

from collections import Counter, defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from .._arrays.random_state import RandomState
from .._arrays.trees import Path, leaves, map_leaves
from .._torch import private
from .arguments import Arguments, is_leaf, is_stateful, tensors_in
from .modules import ModuleState
from .rehearsal import Like
from .sides import Replayed

# A parent keeps so many of its children's results of one shape. Later ones are replayed with the
# values of earlier ones, so that a stack of layers takes no more memory than a few of them.
MOST_OF_A_SHAPE = 8


def autocast_type(device: str) -> torch.dtype | None:
    is_on = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    return torch.get_autocast_dtype(device) if is_on else None


def _cached_tensors(arguments: Arguments) -> list[Tensor]:
    caches = [x for x in arguments.leaves.values() if is_stateful(x)]
    return [x for x in leaves(caches) if isinstance(x, Tensor)]


class Frame:
    def __init__(
        self, path: str, number: int, own: list[nn.Module], arguments: Arguments, device: str
    ) -> None:
        """`own` is the module, and the others whose code counts as its own."""
        self.path, self.number = path, number
        self._cached = [(x, private.version_of(x)) for x in _cached_tensors(arguments)]
        self.arguments = arguments.frozen()
        self.state, self.random = ModuleState(own), RandomState()
        self.autocast = self.inner_autocast = autocast_type(device)
        self.output: Any = None  # once it has returned
        self.is_random = False
        self.children: dict[str, list[Replayed]] = defaultdict(list)
        self.results: dict[
            str, Tensor
        ] = {}  # the children's, by the name of the input that each becomes
        self._by_shape: dict[Any, list[str]] = defaultdict(list)
        self._seen: Counter[Any] = Counter()

    def _keep(self, name: str, y: Tensor) -> str:
        key = y.shape, y.dtype, y.is_floating_point() or name
        kept = self._by_shape[key]
        self._seen[key] += 1
        if len(kept) == MOST_OF_A_SHAPE:
            return kept[(self._seen[key] - 1) % MOST_OF_A_SHAPE]
        kept.append(name)
        self.results[name] = y.detach().clone()
        return name

    def note_child(self, child: "Frame", results: Any) -> None:
        label = f"{child.path}#{len(self.children[child.path])}"
        sources: dict[Path, str] = {
            name: self._keep(f"result {'.'.join(map(str, name))} of {label}", y)
            for name, y in tensors_in(results).items()
        }
        first = child.arguments.leaves.get((0,))
        layout = map_leaves(
            lambda y: Like(y.dtype, y.device) if isinstance(y, Tensor) else y, results, is_leaf
        )
        self.children[child.path].append(
            Replayed(layout, sources, first.shape if isinstance(first, Tensor) else None)
        )
        self.inner_autocast = self.inner_autocast or child.autocast

    def rewritten(self) -> list[bool]:
        """For each tensor in the arguments' caches, whether the call wrote to it in place."""
        return [private.version_of(x) != version for x, version in self._cached]
