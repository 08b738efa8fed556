"""How a meaning says more about the ops that it is recorded as."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from ..._rerun.tape import Setting

PLAIN = Setting()
current: ContextVar[Setting] = ContextVar("setting", default=PLAIN)


@contextmanager
def setting(**changes: Any) -> Iterator[None]:
    token = current.set(replace(current.get(), **changes))
    try:
        yield
    finally:
        current.reset(token)
