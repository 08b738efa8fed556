"""The generators of random numbers of Python, NumPy and PyTorch, behind one interface."""

import random
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np


class Generator(NamedTuple):
    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]
    seed: Callable[[int], object]


def _of_numpy(own: np.random.Generator) -> Generator:
    bits = own.bit_generator

    def set_state(state: Any) -> None:
        bits.state = state

    return Generator(lambda: bits.state, set_state, lambda seed: set_state(type(bits)(seed).state))


def as_generator(x: Any) -> Generator | None:
    if x is random or (isinstance(x, random.Random) and not isinstance(x, random.SystemRandom)):
        return Generator(x.getstate, x.setstate, x.seed)
    if x is np.random or isinstance(x, np.random.RandomState):
        return Generator(x.get_state, x.set_state, lambda seed: x.seed(seed % 2**32))
    if isinstance(x, np.random.Generator):
        return _of_numpy(x)
    if "torch" in sys.modules and type(x) is sys.modules["torch"].Generator:
        return Generator(x.get_state, x.set_state, x.manual_seed)
    return None


def is_generator(x: object) -> bool:
    return as_generator(x) is not None


def _of_device(module: Any, device: Any) -> Generator:
    return Generator(
        lambda: module.get_rng_state(device),
        lambda state: module.set_rng_state(state, device),
        getattr(module, "manual_seed_all", None) or module.manual_seed,
    )


def _of_pytorchs_devices(torch: Any) -> Iterator[Generator]:
    """Asking for a state would start a device that is not yet in use."""
    accelerator = torch.accelerator.current_accelerator()
    module = accelerator and torch.get_device_module(accelerator)
    is_in_use = module and getattr(module, "is_initialized", module.is_available)()
    for index in range(module.device_count() if is_in_use else 0):
        yield _of_device(module, torch.device(accelerator.type, index))


def global_generators() -> list[Generator]:
    owners, of_devices = [random, np.random], []
    if torch := sys.modules.get("torch"):
        owners.append(torch.default_generator)
        of_devices = list(_of_pytorchs_devices(torch))
    return [*filter(None, map(as_generator, owners)), *of_devices]
