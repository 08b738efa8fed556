"""The memory that is free on the host."""

import math
import resource
import sys
from pathlib import Path


def _kilobytes(path: str, name: str) -> float:
    return float(Path(path).read_text().split(name)[1].split()[0])


def free_host_bytes() -> float:
    if sys.platform != "linux":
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


def too_little_memory(needed: float, free: float, what: str) -> MemoryError:
    return MemoryError(
        f"this check needs about {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB are free. Most of "
        f"it is for {what}: test on fewer rows or a smaller batch."
    )


def is_out_of_memory(error: BaseException) -> bool:
    """On the host, or on a device of PyTorch or JAX. That says nothing of a kernel."""
    signs = "out of memory", "RESOURCE_EXHAUSTED", "can't allocate memory"
    is_named = "OutOfMemory" in type(error).__name__
    return isinstance(error, MemoryError) or is_named or any(sign in str(error) for sign in signs)
