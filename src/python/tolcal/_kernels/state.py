"""What a reference writes in place, which is compared as its outputs are."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from .._arrays.kinds import dense_on_host, have_same_bits, is_array, is_plain, write
from .._arrays.trees import Path, paths_and_leaves
from .._binding.views import is_tensor
from .inputs import SEEDS, Arguments, Inputs, name_of
from .weights import arrays_held_by, share_memory


def arrays_in(arguments: Arguments) -> dict[Path, Any]:
    named = paths_and_leaves(arguments)
    return {path: x for path, x in named if is_array(x) and is_plain(x) and path[1] != SEEDS}


def changed_paths(before: dict[Path, Any], arguments: Arguments) -> list[Path]:
    """An array may have been written to, replaced, or added to a container."""
    after = arrays_in(arguments)
    # JAX deletes an array that was donated.
    is_gone = {path for path, x in after.items() if getattr(x, "is_deleted", bool)()}
    return [
        path
        for path, x in after.items()
        if path not in is_gone and (path not in before or not have_same_bits(x, before[path]))
    ]


def given_arrays(inputs: Inputs) -> dict[Path, Any]:
    return arrays_in((inputs.args, inputs.kwargs))


@dataclass
class State:
    paths: list[Path] = field(default_factory=list)  # among the inputs
    returned: list[Path] = field(default_factory=list)  # inputs that are overwritten with a result
    held: dict[str, tuple[Any, Any]] = field(default_factory=dict)  # kernel's, reference's

    def names(self) -> list[str]:
        return [*map(name_of, self.paths), *self.held]

    def read(self, arguments: Arguments, side: int) -> dict[str, Any]:
        """After a call."""
        arrays = arrays_in(arguments) if self.paths else {}
        for path in (path for path in self.paths if path not in arrays):
            raise ValueError(
                f"the reference leaves an array as {name_of(path)}, and the kernel none"
            )
        found = [
            *(arrays[path] for path in self.paths),
            *(pair[side] for pair in self.held.values()),
        ]
        return dict(zip(self.names(), found, strict=True))

    @contextmanager
    def put_back(self, side: int) -> Iterator[None]:
        with ExitStack() as undo:
            for pair in self.held.values():
                undo.callback(write, pair[side], dense_on_host(pair[side]))
            yield

    @contextmanager
    def in_double(self) -> Iterator[None]:
        """An update in place would round the reference's."""
        with ExitStack() as undo:
            for _, x in self.held.values():
                if is_tensor(x):
                    undo.callback(setattr, x, "data", x.data)
                    x.data = x.data.double()
            yield


def partners_of(written: dict[str, Any], kernel: Sequence[object]) -> dict[str, tuple[Any, Any]]:
    """The kernel's array is the same one, or has the same name within its module or its object."""
    own = arrays_held_by(kernel) if written else {}
    pairs = {}
    for name, y in written.items():
        alike = {other: x for other, x in own.items() if x.shape == y.shape}
        same = (x for x in alike.values() if share_memory(x, y))
        inner = name.partition(".")[2]
        named = (x for other, x in alike.items() if inner and other.partition(".")[2] == inner)
        if (x := next(same, next(named, None))) is not None:
            pairs[inner or name] = x, y
    return pairs
