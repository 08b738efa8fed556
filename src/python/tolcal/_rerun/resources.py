"""How many reruns fit in memory at once."""

import math

import torch

from .._host.memory import free_host_bytes, too_little_memory
from .noise import MOST_IN_A_BATCH
from .player import Player

# For each output, the judge keeps its reference, its squares, 8 distances in f32, and two arrays
# for the report. The driver keeps the reference and the reruns.
BYTES_FOR_AN_OUTPUT = 8 + 8 + 8 * 4 + 2 * 8 + 8 + 8 * 4
# Half the batch costs one more evaluation in nine, which is worth it only to save this much.
COMFORTABLE_BYTES = 1 << 29


def free_bytes(device: torch.device) -> float:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return free_host_bytes() if device.type == "cpu" else math.inf


def choose_batch(player: Player) -> int:
    """How many reruns to play at once. Raises MemoryError if not even two would fit."""
    outputs, device = player.tape.outputs, player.tape.device()
    judged = BYTES_FOR_AN_OUTPUT * sum(math.prod(y.shape) for y in outputs)
    if judged + 8 * (MOST_IN_A_BATCH + 1) * player.values_computed < COMFORTABLE_BYTES:
        return MOST_IN_A_BATCH
    on_host = free_bytes(torch.device("cpu"))
    if judged > on_host:
        largest = max((y.shape for y in outputs), key=math.prod)
        raise too_little_memory(judged, on_host, f"judging an output of shape {list(largest)}")
    free = on_host - judged if device.type == "cpu" else free_bytes(device)
    comfortable = COMFORTABLE_BYTES if device.type == "cpu" else free / 4
    for batch in (MOST_IN_A_BATCH, MOST_IN_A_BATCH // 2):
        if player.program.peak(batch)[0] <= min(comfortable, free):
            return batch
    needed, step = player.program.peak(2)
    if step and needed > free:
        raise too_little_memory(
            needed, free, f"the result of {step.line}, of shape {[*step.result.shape]}"
        )
    return 2
