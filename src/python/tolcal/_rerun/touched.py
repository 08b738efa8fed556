"""A large tensor of which the function touches little, such as a cache, is cut down to that little.

If it is an output, the judge gets the rows that the function touches, and any other that the kernel
has changed. So every output is judged, and the rest cost one comparison each.
"""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .rule import Kind
from .tape import Place, Storage, Tape

LARGE = 1 << 20  # elements
LARGEST_SHARE = 1 / 8  # past this, each element's offset costs about what playing them all would
LONGEST_ROW = 1 << 16


@dataclass(frozen=True)
class Rows:
    """Those of an output that are judged; and what all the others hold."""

    numbers: Tensor
    unchanged: Tensor  # [all rows, width]
    shape: tuple[int, ...]

    def of(self, output: Tensor) -> Tensor:
        return output.reshape(self.unchanged.shape)[self.numbers.to(output.device)]


def _changed_rows(output: Tensor, unchanged: Tensor, equal_nan: bool) -> Tensor:
    def differ(x: Tensor, y: Tensor) -> Tensor:
        x = x.to(y.device)
        if x.dtype != y.dtype or x.itemsize == 1:
            x, y = x.double(), y.double()
        if torch.equal(x, y):
            return torch.zeros(len(y), dtype=torch.bool, device=y.device)
        return ((x != y) & ~(x.isnan() & y.isnan()) if equal_nan else x != y).any(1)

    count = max(LARGE // unchanged.shape[1], 1)
    pairs = zip(output.reshape(unchanged.shape).split(count), unchanged.split(count), strict=True)
    return torch.cat([differ(*pair) for pair in pairs]).nonzero().flatten()


def _is_all_in_order(place: Place) -> bool:
    dense = torch.empty(place.shape, device="meta").as_strided(place.shape, place.strides)
    return math.prod(place.shape) == place.storage.size and dense.is_contiguous()


def _versions(tape: Tape) -> dict[Storage, set[Storage]]:
    """For each large given storage that is written to, those that the writes make."""
    roots: dict[Storage, Storage] = {x: x for x in tape.given if x.size >= LARGE}
    versions: dict[Storage, set[Storage]] = {}
    for step in tape.steps:
        if step.rule.kind is Kind.WRITE and (root := roots.get(step["into"].storage)):
            roots[step.result.storage] = root
            versions.setdefault(root, set()).add(step.result.storage)
    return versions


def _cut_down(
    tape: Tape, root: Storage, versions: set[Storage], actual: list[Tensor], equal_nan: bool
) -> dict[int, Rows]:
    writes = [s for s in tape.steps if s.rule.kind is Kind.WRITE and s.result.storage in versions]
    intos = {step["into"] for step in writes}
    places = [x for s in tape.steps for x in s.inputs if x.storage in versions and x not in intos]
    places += [step["place"] for step in writes if step["place"].storage is root]
    outputs = {i: y for i, y in enumerate(tape.outputs) if y.storage in versions}
    whole = {i: y for i, y in outputs.items() if _is_all_in_order(y) and y.shape == actual[i].shape}
    places += [y for i, y in outputs.items() if i not in whole]
    most = LARGEST_SHARE * root.size
    if sum(math.prod(x.shape) for x in places) > most or any(x.dtype != root.dtype for x in places):
        return {}

    width = next(iter(whole.values())).shape[-1] if whole else 1
    width = width if width <= LONGEST_ROW else 1
    unchanged = tape.given[root].view(-1, width)
    found = [x.offsets().flatten().to(unchanged.device) // width for x in places]
    found += [_changed_rows(actual[i], unchanged, equal_nan) for i in whole]
    rows = torch.cat(found).unique()
    if len(rows) * width > most:
        return {}

    small = Storage(root.dtype, len(rows) * width, root.device)
    tape.given[small] = unchanged[rows].flatten()
    for x in places:
        offsets = x.offsets().to(rows.device)
        x.index = (
            torch.searchsorted(rows, (offsets // width).contiguous()) * width + offsets % width
        )
    for storage in versions:
        storage.size = small.size
    for step in writes:
        for x in (step["into"], step["place"]):
            x.storage = small if x.storage is root else x.storage
        step["into"].shape = step.result.shape = (small.size,)
    for i, y in whole.items():
        tape.outputs[i] = replace(y, shape=(len(rows), width), strides=(width, 1))
    return {i: Rows(rows, unchanged, y.shape) for i, y in whole.items()}


def cut_down_to_what_is_touched(
    tape: Tape, actual: list[Tensor], equal_nan: bool
) -> dict[int, Rows]:
    """Changes the tape, and says which of its outputs are now a choice of rows."""
    chosen: dict[int, Rows] = {}
    for root, versions in _versions(tape).items():
        chosen |= _cut_down(tape, root, versions, actual, equal_nan)
    return chosen
