"""Requests from the tolcal command, and replies to it. src/backend/framework.c is the other end."""

import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import BinaryIO

import numpy as np

from .formats import FORMATS, Array

REQUEST = struct.Struct("=16s16s10q")
REPLY_HEAD = struct.Struct("=2q")
LONGEST_TEXT = 4096


class Reply(IntEnum):
    READY = 1
    LACKS = 2
    FAILED = 3
    VALUES = 4
    NARROW_VALUES = 5


@dataclass
class Request:
    """With no operands it is a question: has the device that op in that type?"""

    op: str
    dtype: str
    is_dense: bool
    operands: list[Array]


def _read_operand(
    channel: BinaryIO, dtype: str, shape: tuple[int, int], layout: list[int]
) -> Array:
    *strides, size = layout
    data = bytearray(size)
    if channel.readinto(data) != size:  # type: ignore[attr-defined]
        raise EOFError
    storage = np.dtype(FORMATS[dtype].storage)
    stored: Array = np.ndarray(
        shape, storage, data, strides=[stride * storage.itemsize for stride in strides]
    )
    return FORMATS[dtype].widen(stored)


def read_request(channel: BinaryIO) -> Request:
    """Raises EOFError once the command has finished."""
    head = channel.read(REQUEST.size)
    if len(head) < REQUEST.size:
        raise EOFError
    op, dtype, is_dense, rows, columns, n, *layouts = REQUEST.unpack(head)
    request = Request(op.rstrip(b"\0").decode(), dtype.rstrip(b"\0").decode(), bool(is_dense), [])
    shape_b = (n, columns) if is_dense else (rows, n)
    for shape, layout in ((rows, n), layouts[:3]), (shape_b, layouts[3:]):
        if layout[-1]:
            request.operands.append(_read_operand(channel, request.dtype, shape, layout))
    return request


def send(channel: BinaryIO, kind: Reply, content: str | Array = "") -> None:
    if isinstance(content, str):
        data = content.encode(errors="replace")[:LONGEST_TEXT]
    else:
        data = content.tobytes()
    channel.write(REPLY_HEAD.pack(kind, len(data)) + data)
    channel.flush()
