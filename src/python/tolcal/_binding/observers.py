"""Who is to hear of each check. This module is cheap to import."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .report import Report

# Each is told of every check, and of where it was made.
observers: list[Callable[[str, "Report"], None]] = []
