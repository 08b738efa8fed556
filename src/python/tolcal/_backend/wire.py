"""Requests from the tolcal command, and replies to it. src/backend/exchange.c is the other end."""

import struct
from dataclasses import dataclass
from enum import IntEnum
from typing import BinaryIO, NamedTuple

import numpy as np

from .formats import STORAGE, Array

MAX_RANK = 8
MOST_ARRAYS = 16
MOST_ELEMENTS = 1 << 27
REQUEST_HEAD = struct.Struct("=32s16s2qQ2q")
ARRAY_HEAD = struct.Struct(f"=16s{2 * MAX_RANK + 2}q")
REPLY_HEAD = struct.Struct("=2q")
LONGEST_TEXT = 4096


class Action(IntEnum):
    ASK = 0
    LIST = 1
    ROWS = 2
    DENSE = 3
    KERNEL = 4
    REFERENCE = 5
    DRAW = 6


class Reply(IntEnum):
    READY = 1
    LACKS = 2
    FAILED = 3
    VALUES = 4
    NARROW_VALUES = 5
    ARRAYS = 6


class Stored(NamedTuple):
    """An array as it travels. A type that NumPy lacks is held as unsigned integers."""

    dtype: str
    bits: Array


@dataclass
class Request:
    action: Action
    op: str
    dtype: str
    n: int
    seed: int
    may_decline: bool
    operands: list[Stored]


Content = str | Array | list[Stored]


def _read_exactly(channel: BinaryIO, size: int) -> Array:
    data: Array = np.empty(size, np.uint8)
    if channel.readinto(data) != size:  # type: ignore[attr-defined]
        raise EOFError
    return data


def _word(field: bytes) -> str:
    return field.rstrip(b"\0").decode()


def _read_operand(channel: BinaryIO) -> Stored:
    dtype, rank, *axes, size = ARRAY_HEAD.unpack(_read_exactly(channel, ARRAY_HEAD.size).data)
    storage = np.dtype(STORAGE[_word(dtype)])
    strides = [stride * storage.itemsize for stride in axes[MAX_RANK : MAX_RANK + rank]]
    data = _read_exactly(channel, size)
    return Stored(_word(dtype), np.ndarray(axes[:rank], storage, data.data, strides=strides))


def read_request(channel: BinaryIO) -> Request:
    """Raises EOFError once the command has finished."""
    head = REQUEST_HEAD.unpack(_read_exactly(channel, REQUEST_HEAD.size).data)
    op, dtype, action, n, seed, may_decline, count = head
    operands = [_read_operand(channel) for _ in range(count)]
    return Request(Action(action), _word(op), _word(dtype), n, seed, bool(may_decline), operands)


def _write_array(channel: BinaryIO, array: Stored) -> None:
    shape = array.bits.shape
    unused = [0] * (2 * MAX_RANK - len(shape))  # and the strides, since it is sent in C order
    head = ARRAY_HEAD.pack(array.dtype.encode(), len(shape), *shape, *unused, array.bits.nbytes)
    channel.write(head)
    channel.write(np.ascontiguousarray(array.bits).data)


def send(channel: BinaryIO, kind: Reply, content: Content = "") -> None:
    if isinstance(content, np.ndarray):
        channel.write(REPLY_HEAD.pack(kind, content.nbytes))
        channel.write(np.ascontiguousarray(content).data)
    else:
        text = content if isinstance(content, str) else str(len(content))
        data = text.encode(errors="replace")[:LONGEST_TEXT]
        channel.write(REPLY_HEAD.pack(kind, len(data)) + data)
    if isinstance(content, list):
        for array in content:
            _write_array(channel, array)
    channel.flush()
