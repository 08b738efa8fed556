"""One line on a terminal, once a check has taken a while."""

import sys
import time

QUIET_SECONDS = 2
REFRESH_SECONDS = 0.2


class Progress:
    def __init__(self, total: int = 1) -> None:
        self.total, self.done, self.task = max(total, 1), 0, ""
        self.next_time = time.monotonic() + QUIET_SECONDS
        self.is_wanted = bool(sys.__stderr__ and sys.__stderr__.isatty())
        self.is_shown = False

    def start(self, task: str) -> None:
        self.task, self.done = task, 0

    def tick(self, count: int) -> None:
        self.done += count
        self.show(self.task, self.done / self.total)

    def show(self, task: str, share: float) -> None:
        if self.is_wanted and time.monotonic() > self.next_time:
            self._write(f"tolcal: {task}, {min(share, 1):.0%}")
            self.next_time, self.is_shown = time.monotonic() + REFRESH_SECONDS, True

    def end(self) -> None:
        if self.is_shown:
            self._write("")
            self.is_shown = False

    @staticmethod
    def _write(text: str) -> None:
        print(f"\r\033[K{text}", end="", file=sys.__stderr__, flush=True)
