"""Answers the tolcal command, which starts this with a back end's name and a device's number."""

import gc
import signal
import socket
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from .devices import Device, File, Unusable, open_device
from .formats import FORMATS, Array
from .reductions import MatrixProduct, Reduction, RowProducts, RowSums
from .wire import Reply, Request, read_request, send

CHANNEL = 3  # the descriptor of the socket
BINARY = {"dot", *"add sub mul div pow maximum minimum".split()}
TRIAL_SIDE = 3  # odd, so that code which takes every value for four bytes cannot get by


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


def explain(error: BaseException) -> str:
    """One line, with the first place in the traceback that is not tolcal's or Python's own."""
    if isinstance(error, Unusable):
        return str(error)
    first_line = str(error).strip().partition("\n")[0]
    text = f"{type(error).__name__}: {first_line}".removesuffix(": ")
    for frame in traceback.extract_tb(error.__traceback__):
        path = Path(frame.filename)
        if path.is_file() and path.parent != Path(__file__).parent:
            return f"{path.name}:{frame.lineno} raised {text}"
    return text


def compute(device: Device, request: Request) -> tuple[Reply, Array]:
    format = FORMATS[request.dtype]
    if request.op not in ("sum", "dot"):
        vectors = (np.ascontiguousarray(x[:, 0]) for x in request.operands)
        result = device.compute(request.op, format, *vectors)
        return (Reply.NARROW_VALUES if result.is_narrow else Reply.VALUES), result.values
    reduction: Reduction
    if request.op == "sum":
        reduction = RowSums(device, format)
    elif request.is_dense:
        reduction = MatrixProduct(device, format)
    else:
        reduction = RowProducts(device, format)
    a, *others = request.operands
    values = reduction.accumulated(a, others[0] if others else None)
    return Reply.VALUES, values.astype(format.held_as)


def try_out(device: Device, op: str, dtype: str) -> tuple[Reply, str]:
    """Whether the device has that op in that type."""
    if not device.defines(op):
        return Reply.LACKS, ""
    format = FORMATS[dtype]
    ones: Array = np.ones((TRIAL_SIDE,) * (2 if op in ("sum", "dot") else 1), format.held_as)
    try:
        device.compute(op, format, *[ones] * (2 if op in BINARY else 1))
    except Exception as error:
        is_refusal = isinstance(error, NotImplementedError)
        if isinstance(device, File) and dtype == "f32" and not is_refusal:
            raise  # every file is written for f32, so this is a bug in it
        return Reply.LACKS, explain(error)
    return Reply.READY, ""


def serve(channel: BinaryIO, which: str, index: int) -> None:
    device = open_device(which, index)
    gc.freeze()  # or else collections would walk the framework's modules again and again
    send(channel, Reply.READY, f"{device.name}\n{device.versions}")
    while True:
        try:
            request = read_request(channel)
        except (EOFError, ConnectionError):  # the command has finished, or was killed
            return
        if request.operands:
            send(channel, *compute(device, request))
        else:
            send(channel, *try_out(device, request.op, request.dtype))


def main(which: str, index: str) -> None:
    # Ctrl-C and a scheduler signal both processes. The command saves a checkpoint, and hangs up.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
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
