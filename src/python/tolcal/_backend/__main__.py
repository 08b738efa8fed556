"""Answers the tolcal command, which starts this with a back end's name and a device's number."""

import ctypes
import gc
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO, cast

import numpy as np

from .answers import answer, explain
from .devices import Device, Unusable
from .file import File
from .pytorch import Torch
from .wire import Reply, read_request, send
from .xla import Jax

CHANNEL = 3  # the descriptor of the socket
PR_SET_PDEATHSIG = 1  # from Linux's prctl.h


class Printed:
    """Standard output is no part of the exchange, so printing does no harm. It is still news."""

    def __init__(self, which: str):
        self.notice = f"tolcal: {which} prints to standard output (stdout); that is shown here\n"

    def write(self, text: str) -> int:
        sys.stderr.write(self.notice)
        self.notice = ""
        return sys.stderr.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)


def open_device(which: str, index: int) -> Device:
    kind, _, name = which.partition(":")
    if not name:
        raise Unusable(f"name a device after the colon, as in {kind}:cpu")
    kinds: dict[str, Callable[[str, int], Device]] = {"torch": Torch, "jax": Jax, "python": File}
    return kinds[kind](name, index)


def serve(channel: BinaryIO, which: str, index: int) -> None:
    device = open_device(which, index)
    gc.freeze()  # or else collections would walk the framework's modules again and again
    send(channel, Reply.READY, f"{device.name}\n{device.versions}")
    while True:
        try:
            request = read_request(channel)
        except (EOFError, ConnectionError):  # the command has finished, or was killed
            return
        send(channel, *answer(device, request))


def end_with_the_command() -> None:
    """The kernel ends a child that hangs, even in C code that never returns to Python."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def main(which: str, index: str) -> None:
    end_with_the_command()
    sys.stdout = Printed(which)
    np.seterr(all="ignore")  # probes overflow and underflow on purpose
    with socket.socket(fileno=CHANNEL) as connection:
        connection.set_inheritable(False)
        channel = cast(BinaryIO, connection.makefile("rwb"))
        with suppress(ConnectionError):
            try:
                serve(channel, which, int(index))
            except Exception as error:
                send(channel, Reply.FAILED, explain(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
