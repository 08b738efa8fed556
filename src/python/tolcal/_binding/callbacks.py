"""Answering the library's callbacks without losing an exception.

ctypes prints an exception that leaves a callback, and goes on. A Ctrl-C that comes while C runs is
raised at the first instruction of the next callback, before any `try`. So the library runs in a
thread of its own, which gets no signals, and the caller's thread answers it.
"""

import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from . import c

Callback = Callable[[Any, Any], int]


def call_library(call: Callable[[Callback], object], answer: Callable[[Any], int]) -> None:
    """`call` hands its argument to the library, whose requests then go to `answer`.

    After an exception the library is refused every request, and has returned when this raises it.
    """
    requests: SimpleQueue[Any] = SimpleQueue()
    replies: SimpleQueue[int] = SimpleQueue()
    has_stopped = threading.Event()

    def callback(_: Any, request: Any) -> int:
        if has_stopped.is_set():
            return c.INVALID
        requests.put(request.contents)
        return replies.get()

    def work() -> None:
        try:
            call(callback)
        finally:
            requests.put(None)

    worker = threading.Thread(target=work, name="libtolcal", daemon=True)
    try:
        worker.start()
        while (request := requests.get()) is not None:
            replies.put(answer(request))
    finally:
        has_stopped.set()
        replies.put(c.INVALID)
        if worker.ident:
            worker.join()
