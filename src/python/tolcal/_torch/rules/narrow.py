"""Where PyTorch's own kernel for an op keeps 16-bit values on the way, while others widen to f32.

A kernel may round wherever its reference would, so the ops that have one of these allow it. No more
are to get one: when PyTorch's own result fails, the report says which op is at fault.
"""

import torch


def is_a_cpu(device: torch.device) -> bool:
    return device.type == "cpu"


def on_a_cpu(device: torch.device) -> bool:
    return is_a_cpu(device)


def everywhere(_: torch.device) -> bool:
    return True
