"""Profiles by name, and those that a user calibrated, which the library reads from curves.csv."""

import ctypes
import os
from functools import cache
from pathlib import Path

from . import c

c.library.tolcal_profile_has_device.restype = ctypes.c_bool


@cache  # a profile is never freed, since a spec may point to it at any time
def _load(path: Path, text: bytes) -> int:
    profile = ctypes.c_void_p()
    message = c.Message()
    name = os.fsencode(path.resolve().parent.name)
    size = ctypes.c_size_t(len(text))
    c.library.tolcal_read_profile(name, text, size, ctypes.byref(profile), message)
    if not profile.value:
        raise ValueError(f"{path}: {message.value.decode(errors='replace')}")
    return profile.value


def find_profile(name: str) -> int:
    """The address of a compiled-in profile; or of one in a folder, or its curves.csv."""
    address: int | None = c.library.tolcal_find_profile(os.fsencode(name))
    if address:
        return address
    path = Path(name, "curves.csv") if Path(name).is_dir() else Path(name)
    if not path.is_file():
        raise ValueError(f"no profile is named {name!r}, and there is no {path}")
    return _load(path, path.read_bytes())


def has_own_device(profile: str | os.PathLike[str] | None) -> bool:
    """Whether the profile, or else the library's default one, answers for a device of its own."""
    address = None if profile is None else find_profile(os.fspath(profile))
    return bool(c.library.tolcal_profile_has_device(ctypes.c_void_p(address)))
