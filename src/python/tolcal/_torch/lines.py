"""Where in the user's source an op comes from."""

import contextlib
import os
import sys
from functools import cache
from types import CodeType, FrameType

import torch

from . import private

UNKNOWN = "the reference"
_LIBRARIES = (
    os.path.dirname(torch.__file__) + os.sep,
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    contextlib.__file__,
)


@cache
def _is_the_users(filename: str) -> bool:
    return not filename.startswith(_LIBRARIES)


class Lines:
    def __init__(self, outermost: CodeType) -> None:
        """No frame from that of `outermost` on is the function's."""
        self.outermost = outermost
        self.of_nodes: dict[int, str] = {}  # of the autograd graph, by their sequence numbers

    def _own_line(self) -> str | None:
        frame: FrameType | None = sys._getframe(2)
        while frame and frame.f_code is not self.outermost:
            if _is_the_users(frame.f_code.co_filename):
                return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
            frame = frame.f_back
        return None

    def current(self) -> str:
        node = private.running_node()
        if node is not None:
            return f"the backward pass of {self.of_nodes.get(private.number_of(node), UNKNOWN)}"
        line = self._own_line() or UNKNOWN
        self.of_nodes.setdefault(private.next_node_number() - 1, line)
        return line
