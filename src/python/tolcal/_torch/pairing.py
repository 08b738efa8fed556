"""Pairing a kernel's outputs with its reference's."""

from typing import Any

from torch import Tensor
from torch.utils._pytree import keystr, tree_leaves_with_path

from .._rerun.tape import Tape


def keyed_as(actual: Any, results: Any, allows_none: bool = False) -> Any:
    """Two dicts of outputs are paired by key, in whatever order and at whatever depth."""
    are_sequences = isinstance(actual, tuple | list) and isinstance(results, tuple | list)
    if are_sequences and len(actual) == len(results):
        pairs = list(zip(actual, results, strict=True))
        for i, (y, wanted) in enumerate(pairs):
            if (y is None) != (wanted is None) and not allows_none:
                raise ValueError(f"output {i} is None on one side only")
        return [keyed_as(y, wanted, allows_none) for y, wanted in pairs]
    if not (isinstance(actual, dict) and isinstance(results, dict)):
        return results
    if actual.keys() != results.keys():
        raise ValueError(f"the kernel gave {list(actual)}, but the reference gives {list(results)}")
    return [keyed_as(actual[key], results[key], allows_none) for key in actual]


def require_pairs(outputs: list[Tensor], tape: Tape) -> None:
    if len(outputs) != len(tape.outputs):
        raise ValueError(
            f"the kernel gave {len(outputs)} outputs, but the reference gives {len(tape.outputs)}"
        )


def names_of(actual: Any) -> list[str]:
    """For the report: each output's keys and places in the structure, or "" if it is alone."""
    paths = [path for path, y in tree_leaves_with_path(actual) if y is not None]
    names = [".".join(keystr((key,)).strip(".[]'") for key in path) for path in paths]
    return [""] if names == ["0"] else names
