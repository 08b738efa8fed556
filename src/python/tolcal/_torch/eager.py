"""Running compiled functions as plain ones, in one thread and for a while.

torch.compile cannot work under a dispatch mode. Left to find that out, it marks the function never
to be compiled again, and a later test of the compiled function would run it uncompiled.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

import torch

from . import private

_is_eager: ContextVar[bool] = ContextVar("is_eager", default=False)
_lock = threading.Lock()
_users: list[ExitStack] = []  # the first one restores the stance


class _Stance(str):
    """All threads share the compiler's stance. To the others this one is still what it was."""

    def __eq__(self, other: object) -> bool:
        return other == "force_eager" if _is_eager.get() else super().__eq__(other)

    __hash__ = str.__hash__


@contextmanager
def without_compiling() -> Iterator[None]:
    with _lock:
        _users.append(ExitStack())
        if len(_users) == 1:
            now = private.compilers_stance()
            stance = torch.compiler.set_stance(
                _Stance(now.stance),
                skip_guard_eval_unsafe=now.skip_guard_eval_unsafe,
                force_backend=now.backend,
            )
            _users[0].push(stance)
    token = _is_eager.set(True)
    try:
        yield
    finally:
        _is_eager.reset(token)
        with _lock:
            _users.pop().close()
