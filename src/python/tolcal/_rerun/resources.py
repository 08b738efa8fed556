"""What a check may take: memory, and the patience of whoever waits for it."""

import math
import resource
import sys
import time
from pathlib import Path

import torch

from .noise import MOST_IN_A_BATCH
from .player import Player

# For each output, the judge keeps its reference, its squares, 8 distances in f32, and two arrays
# for the report. The driver keeps the reference and the reruns.
BYTES_FOR_AN_OUTPUT = 8 + 8 + 8 * 4 + 2 * 8 + 8 + 8 * 4
# Half the batch costs one more evaluation in nine, which is worth it only to save this much.
COMFORTABLE_BYTES = 1 << 29
QUIET_SECONDS = 2


def _kilobytes(path: str, name: str) -> float:
    return float(Path(path).read_text().split(name)[1].split()[0])


def free_bytes(device: torch.device) -> float:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    if device.type != "cpu" or sys.platform != "linux":
        return math.inf
    free = 1024 * _kilobytes("/proc/meminfo", "MemAvailable:")
    for limit, used in ((resource.RLIMIT_AS, "VmSize:"), (resource.RLIMIT_DATA, "VmData:")):
        most = resource.getrlimit(limit)[0]
        if most != resource.RLIM_INFINITY:
            free = min(free, most - 1024 * _kilobytes("/proc/self/status", used))
    group = Path("/sys/fs/cgroup/memory.max")
    if group.exists() and (text := group.read_text().strip()).isdigit():
        free = min(free, int(text) - 1024 * _kilobytes("/proc/self/status", "RssAnon:"))
    return free


def _refusal(needed: float, free: float, what: str) -> MemoryError:
    return MemoryError(
        f"this check needs about {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free. Most of "
        f"it is for {what}: test on fewer rows or a smaller batch."
    )


def choose_batch(player: Player) -> int:
    """How many reruns to play at once. Raises MemoryError if not even two would fit."""
    outputs, device = player.tape.outputs, player.tape.device()
    judged = BYTES_FOR_AN_OUTPUT * sum(math.prod(y.shape) for y in outputs)
    if judged + 8 * (MOST_IN_A_BATCH + 1) * player.values_computed < COMFORTABLE_BYTES:
        return MOST_IN_A_BATCH
    on_host = free_bytes(torch.device("cpu"))
    if judged > on_host:
        largest = max((y.shape for y in outputs), key=math.prod)
        raise _refusal(judged, on_host, f"judging an output of shape {list(largest)}")
    free = on_host - judged if device.type == "cpu" else free_bytes(device)
    comfortable = COMFORTABLE_BYTES if device.type == "cpu" else free / 4
    for batch in (MOST_IN_A_BATCH, MOST_IN_A_BATCH // 2):
        if player.program.peak(batch)[0] <= min(comfortable, free):
            return batch
    needed, step = player.program.peak(2)
    if step and needed > free:
        raise _refusal(needed, free, f"the result of {step.line}, of shape {[*step.result.shape]}")
    return 2


class Progress:
    """One line on a terminal, once a check has taken a while."""

    def __init__(self, values_in_a_play: int) -> None:
        self.total, self.done, self.task = max(values_in_a_play, 1), 0, ""
        self.next_time = time.monotonic() + QUIET_SECONDS
        self.is_wanted = bool(sys.__stderr__ and sys.__stderr__.isatty())
        self.is_shown = False

    def start(self, task: str) -> None:
        self.task, self.done = task, 0

    def tick(self, values: int) -> None:
        self.done += values
        if self.is_wanted and time.monotonic() > self.next_time:
            self._show(f"tolcal: {self.task}, {min(self.done / self.total, 1):.0%}")
            self.next_time, self.is_shown = time.monotonic() + 0.2, True

    def end(self) -> None:
        if self.is_shown:
            self._show("")
            self.is_shown = False

    @staticmethod
    def _show(text: str) -> None:
        print(f"\r\033[K{text}", end="", file=sys.__stderr__, flush=True)
