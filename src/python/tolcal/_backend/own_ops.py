"""The ops in a file's OPS. Each is a kernel, a reference, and a way to draw inputs of size n."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .devices import Unusable, import_library
from .formats import NUMPY_NAMES, STORAGE, WHOLE
from .wire import MAX_RANK, MOST_ARRAYS, MOST_ELEMENTS, Stored

WORDS = {name: word for word, name in NUMPY_NAMES.items()}
FUNCTIONS = ("kernel", "reference", "draw")
DEFAULTS = {"dtypes": "f32", "sizes": "16..4096"}


def numpy_type(name: str) -> Any:
    library = np if hasattr(np, name) else import_library("ml_dtypes", "ml_dtypes")
    return getattr(library, name)


def _stored(value: Any, what: str) -> Stored:
    array = np.asarray(value)
    word = WORDS.get(array.dtype.name)
    if word is None:
        raise Unusable(f"{what} has the type {array.dtype}, which tolcal does not know")
    if array.ndim > MAX_RANK or not 0 < array.size <= MOST_ELEMENTS:
        raise Unusable(
            f"{what} has the shape {array.shape}; it needs 1 to 2^27 values on up to 8 axes"
        )
    return Stored(word, array.view(STORAGE[word]))


def _argument(stored: Stored) -> Any:
    """A Python number comes back as one, so that it widens no array that it meets."""
    array = stored.bits.view(numpy_type(NUMPY_NAMES[stored.dtype]))
    return array.item() if array.ndim == 0 and stored.dtype in ("f64", "i64", "bool") else array


def _widened(stored: Stored) -> Any:
    argument = _argument(stored)
    if not isinstance(argument, np.ndarray) or stored.dtype == "bool":
        return argument
    return argument.astype(np.int64 if stored.dtype in WHOLE else np.float64)


@dataclass(frozen=True)
class OwnOp:
    name: str
    kernel: Callable[..., Any]
    reference: Callable[..., Any]
    draw: Callable[[np.random.Generator, int, Any], Any]
    dtypes: str  # these two are as a plan's cells
    sizes: str

    def draw_inputs(self, seed: int, n: int, dtype: str) -> list[Stored]:
        drawn = self.draw(np.random.default_rng(seed), n, numpy_type(NUMPY_NAMES[dtype]))
        inputs = drawn if isinstance(drawn, tuple | list) else [drawn]
        if not 0 < len(inputs) <= MOST_ARRAYS:
            raise Unusable(f"the draw of {self.name} must give 1 to {MOST_ARRAYS} inputs")
        return [_stored(x, f"an input of {self.name}") for x in inputs]

    def run_kernel(self, inputs: list[Stored]) -> Stored:
        result = self.kernel(*map(_argument, inputs))
        if isinstance(result, tuple):
            raise Unusable(f"the kernel of {self.name} must return one array")
        stored = _stored(result, f"the result of {self.name}")
        if stored.dtype in WHOLE:
            raise Unusable(f"{self.name} returns integers, which need no tolerance")
        return stored

    def run_reference(self, inputs: list[Stored]) -> Stored:
        result = np.asarray(self.reference(*map(_widened, inputs)))
        if result.dtype != np.float64 and result.dtype.kind not in "iub":
            raise Unusable(f"the reference of {self.name} returns {result.dtype}, and not float64")
        return _stored(result.astype(np.float64), f"the reference's result of {self.name}")


def _cell(value: Any) -> str:
    """A list of words, numbers or NumPy types; or text."""
    if isinstance(value, str):
        return value
    items = (getattr(item, "__name__", str(item)) for item in value)
    return " ".join(items)


def _read_entry(name: str, entry: Any) -> OwnOp:
    keys = [*FUNCTIONS, *DEFAULTS]
    if not isinstance(entry, Mapping) or not all(callable(entry.get(key)) for key in FUNCTIONS):
        raise Unusable(f"OPS[{name!r}] must be a dict with the functions {', '.join(FUNCTIONS)}")
    for key in entry.keys() - keys:
        raise Unusable(f"OPS[{name!r}] has the key {key!r}; the keys are {', '.join(keys)}")
    dtypes, sizes = (_cell(entry.get(key, default)) for key, default in DEFAULTS.items())
    return OwnOp(name, entry["kernel"], entry["reference"], entry["draw"], dtypes, sizes)


def read_own_ops(ops: Any) -> dict[str, OwnOp]:
    if not isinstance(ops, Mapping):
        raise Unusable("OPS must be a dict, from each op's name to its description")
    return {str(name): _read_entry(str(name), entry) for name, entry in ops.items()}
