"""Putting back whatever a function changes."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch

from . import record as tape


def same_random_numbers() -> AbstractContextManager[None]:
    """Whatever runs next draws the numbers that were drawn inside."""
    devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else []
    forked: AbstractContextManager[None] = torch.random.fork_rng(devices)
    return forked


@contextmanager
def leaving_no_trace(function: object = None) -> Iterator[None]:
    recorder = tape.Recorder()
    with tape.leaving_no_trace(recorder):
        yield
