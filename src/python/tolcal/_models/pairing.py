"""Which module of the reference each module of the tested model stands for."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import nn

from .modules import children_of, joined, tensors_of, visible_modules
from .weights import compare_weights, mark_of


def _has_weights(module: nn.Module) -> bool:
    return any(x.numel() for x in module.state_dict().values() if isinstance(x, torch.Tensor))


class Pairing:
    """`pairs` maps paths of the tested model to paths of the reference."""

    def __init__(
        self,
        tested: nn.Module,
        reference: nn.Module,
        given: Mapping[str, str],
        may_differ: Callable[[str], bool],
    ) -> None:
        self.tested, self.reference = visible_modules(tested), visible_modules(reference)
        self.may_differ = may_differ
        self.pairs: dict[str, str] = {}
        self.left_out: set[str] = set()  # they are judged only as a part of their parent
        for ours, theirs in given.items():
            for path, modules, side in (
                (ours, self.tested, "model"),
                (theirs, self.reference, "reference"),
            ):
                if path not in modules:
                    raise ValueError(f"pairs names {path!r}, which is no module of the {side}")
        self.pairs.update({"": "", **given})
        for ours, theirs in list(self.pairs.items()):
            self._pair_children(ours, theirs)
        self._pair_by_weights()

    def _add(self, ours: str, theirs: str) -> None:
        is_free = (
            ours not in self.pairs
            and ours not in self.left_out
            and theirs not in self.pairs.values()
        )
        if is_free and ours in self.tested and theirs in self.reference:
            self.pairs[ours] = theirs
            self._pair_children(ours, theirs)

    def _pair_children(self, ours: str, theirs: str) -> None:
        mine, others = children_of(self.tested[ours]), children_of(self.reference[theirs])
        if len(mine) != len(others) and all(name.isdigit() for name in mine):
            return  # a place in a list means nothing once one has been added or dropped
        # Where a module has lost its weights, as a folded batch norm has, another now holds them.
        weighted = [
            {name for name, x in side.items() if _has_weights(x)} for side in (mine, others)
        ]
        is_restructured = weighted[0] != weighted[1]
        for name in (name for name in mine if name in others):
            path = joined(ours, name)
            if (
                is_restructured
                and not self.may_differ(path)
                and not _are_alike(mine[name], others[name])
            ):
                self.left_out.add(path)
            else:
                self._add(path, joined(theirs, name))

    def _pair_by_weights(self) -> None:
        taken = set(self.pairs.values())
        free = [
            {
                path: x
                for path, x in side.items()
                if path not in used and list(x.parameters(recurse=False))
            }
            for side, used in ((self.tested, self.pairs), (self.reference, taken))
        ]
        if not all(free):
            return
        types = {
            x.dtype
            for side in free
            for module in side.values()
            for x in module.parameters(recurse=False)
        }
        coarsest = "float16" if torch.float16 in types else "bfloat16"
        marked: dict[Any, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for i, side in enumerate(free):
            for path, module in side.items():
                marked[mark_of(module, coarsest)][i].append(path)
        # Modules that are all alike, as new norms are, say nothing of which is which.
        found = {
            ours[0]: theirs[0] for ours, theirs in marked.values() if len(ours) == len(theirs) == 1
        }
        self.left_out -= found.keys()
        for ours, theirs in found.items():
            self._add(ours, theirs)
        self._pair_parents(found)

    def _pair_parents(self, found: dict[str, str]) -> None:
        """Two modules pair up if they hold just the same paired ones."""

        def by_content(
            paths: Mapping[str, Any], inner: dict[str, str]
        ) -> dict[frozenset[str], str]:
            holders = {}
            for path in paths:  # the deepest comes last
                held = frozenset(key for key, own in inner.items() if own.startswith(f"{path}."))
                if held and not isinstance(paths[path], nn.ModuleList | nn.ModuleDict):
                    holders[held] = path
            return holders

        theirs = by_content(self.reference, found)
        for held, ours in by_content(self.tested, {path: path for path in found}).items():
            if (
                held in theirs
                and len(held) > 1
                and type(self.tested[ours]) is type(self.reference[theirs[held]])
            ):
                self._add(ours, theirs[held])
        whole = [
            path for path, x in self.tested.items() if path and type(x) is type(self.reference[""])
        ]
        if len(whole) == 1 and whole[0] not in self.pairs:  # the model is a wrapper around its like
            self._pair_children(whole[0], "")


def _are_alike(tested: nn.Module, reference: nn.Module) -> bool:
    sizes = [sum(x.numel() for x in tensors_of(each).values()) for each in (tested, reference)]
    return (
        sizes[0] == sizes[1]
        and _has_weights(tested) == _has_weights(reference)
        and not compare_weights(tested, reference).others
    )
