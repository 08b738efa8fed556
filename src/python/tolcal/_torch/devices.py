"""The arithmetic that a device implies."""

import ctypes
from collections.abc import Iterator, Set
from contextlib import ExitStack, contextmanager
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
WIDEST = "tensor"


def unit_of(device: torch.device) -> str:
    """A GPU that has no model here gets the widest unit."""
    if device.type != "cuda":
        return "fma"
    properties = torch.cuda.get_device_properties(device)
    if not torch.version.hip:
        return NVIDIA.get((properties.major, properties.minor), WIDEST)
    return AMD.get(properties.gcnArchName[:5], WIDEST)


def note_on_unit(device: torch.device) -> str | None:
    if device.type != "cuda" or not torch.version.hip:
        return None
    name = torch.cuda.get_device_properties(device).gcnArchName.partition(":")[0]
    return None if name[:5] in AMD else f"{name} has no model, so unit {WIDEST} is assumed"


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


def has_tf32(device: torch.device) -> bool:
    is_nvidia = device.type == "cuda" and not torch.version.hip
    return is_nvidia and torch.cuda.get_device_capability(device) >= (8, 0)


def _tf32_flags() -> dict[str, tuple[Any, str, Any, Any]]:
    """For each kind of product: the flag's owner and name, and its values for on and for off."""
    backends: Any = torch.backends
    matmul, cudnn = backends.cuda.matmul, backends.cudnn
    if hasattr(backends, "fp32_precision"):  # once that is set, reading allow_tf32 is an error
        owners = {"matmul": matmul, "convolution": cudnn.conv, "rnn": cudnn.rnn}
        return {kind: (owner, "fp32_precision", "tf32", "ieee") for kind, owner in owners.items()}
    owners = {"matmul": matmul, "convolution": cudnn, "rnn": cudnn}
    return {kind: (owner, "allow_tf32", True, False) for kind, owner in owners.items()}


def _allowed_tf32() -> set[str]:
    flags = _tf32_flags().items()
    return {kind for kind, (owner, name, on, _) in flags if getattr(owner, name) == on}


def tf32_ops(device: torch.device) -> set[str]:
    """The kinds of f32 product that PyTorch's flags let this device cut to TF32."""
    return _allowed_tf32() if has_tf32(device) else set()


@contextmanager
def allowing_tf32(kinds: Set[str]) -> Iterator[None]:
    """Sets the flags, which all threads share, for those kinds and no others."""
    with ExitStack() as undo:
        for kind in _allowed_tf32() ^ set(kinds):
            owner, name, on, off = _tf32_flags()[kind]
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, on if kind in kinds else off)
        yield


def has_ieee_f32(device: torch.device, has_convolutions: bool) -> bool:
    """Whether PyTorch's flags leave f32 products alone, so that reruns can use them."""
    if has_tf32(device):
        return not tf32_ops(device) & {"matmul", *["convolution"] * has_convolutions}
    if device.type == "cpu":
        mkldnn: Any = torch.backends.mkldnn
        flags = [getattr(mkldnn, name, None) for name in ("matmul", "conv")]
        if not all(hasattr(flag, "fp32_precision") for flag in flags):
            return torch.get_float32_matmul_precision() == "highest"
        return all(flag.fp32_precision in ("none", "ieee") for flag in flags)  # type: ignore[union-attr]
    return device.type == "cuda" and not torch.version.hip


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
    return Device(
        tf32_ops=frozenset(tf32_ops(device)),
        cores=frozenset(dtype for dtype in origins if has_core(unit, profile, dtype)),
        has_three_part_attention=has_tf32(device),
    )
