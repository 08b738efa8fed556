"""The arithmetic that a device implies."""

import ctypes
from functools import cache
from typing import Any

import torch

from .._binding import c
from .._binding.words import make_spec, word_value
from .._rerun.assumptions import Device

NVIDIA = {
    (7, 0): "v100",
    (8, 0): "a100",
    (8, 6): "a100",
    (8, 9): "ada",
    (9, 0): "h100",
    (10, 0): "b200",
}
AMD = {"gfx94": "cdna3", "gfx11": "rdna3", "gfx12": "rdna4"}


def unit_of(device: torch.device) -> str:
    if device.type != "cuda":
        return "fma"
    properties = torch.cuda.get_device_properties(device)
    if not torch.version.hip:
        return NVIDIA.get((properties.major, properties.minor), "tensor")
    name: str = properties.gcnArchName
    if name[:5] not in AMD:
        raise ValueError(f"tolcal has no model of {name}'s matrix cores: say which unit to assume")
    return AMD[name[:5]]


def has_core(unit: object, profile: object, dtype: object) -> bool:
    """With no unit, the profile's own device is asked, and what it only borrows does not count."""
    plain = word_value("unit", "fma"), word_value("unit", "approx")
    if unit and word_value("unit", unit) in plain:
        return False
    spec = make_spec({"op": "dot", "n": 1, "dtype": dtype, "unit": unit, "profile": profile})
    answer = c.Tolerance()
    if c.library.tolcal_query(ctypes.byref(spec), ctypes.byref(answer)) != c.OK:
        return False
    return bool(unit) or "fell-back" not in c.note_names(answer.notes)


def tf32_ops(device: torch.device) -> set[str]:
    """The kinds of f32 product that PyTorch's flags let this device cut to TF32."""
    if (
        device.type != "cuda"
        or torch.version.hip
        or torch.cuda.get_device_capability(device) < (8, 0)
    ):
        return set()
    backends: Any = torch.backends
    if hasattr(backends, "fp32_precision"):  # once that is set, reading allow_tf32 is an error
        flags = {"matmul": backends.cuda.matmul, "convolution": backends.cudnn.conv}
        return {name for name, flag in flags.items() if flag.fp32_precision == "tf32"}
    flags = {"matmul": backends.cuda.matmul, "convolution": backends.cudnn}
    return {name for name, flag in flags.items() if flag.allow_tf32}


def has_ieee_f32(device: torch.device) -> bool:
    """Whether PyTorch's flags leave f32 products alone, so that reruns can use them."""
    if device.type == "cpu":
        mkldnn: Any = torch.backends.mkldnn
        flags = [getattr(mkldnn, name, None) for name in ("matmul", "conv")]
        if not all(hasattr(flag, "fp32_precision") for flag in flags):
            return torch.get_float32_matmul_precision() == "highest"
        return all(flag.fp32_precision in ("none", "ieee") for flag in flags)  # type: ignore[union-attr]
    return device.type == "cuda" and not torch.version.hip and "matmul" not in tf32_ops(device)


@cache
def has_doubles(device: torch.device) -> bool:
    try:
        return bool(torch.ones(1, dtype=torch.float64, device=device).add(1).item() == 2)
    except (TypeError, RuntimeError):
        return False


def arithmetic_of(
    device: torch.device, unit: object, profile: object, origins: set[torch.dtype]
) -> Device:
    """`origins` is the narrow types that some product's factors came from."""
    is_nvidia = device.type == "cuda" and not torch.version.hip
    return Device(
        tf32_ops=frozenset(tf32_ops(device)),
        cores=frozenset(dtype for dtype in origins if has_core(unit, profile, dtype)),
        has_three_part_attention=is_nvidia and torch.cuda.get_device_capability(device) >= (8, 0),
    )
