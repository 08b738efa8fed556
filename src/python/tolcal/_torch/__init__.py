"""Recording and following a PyTorch function, for the library's judge."""

from importlib.util import find_spec

if not find_spec("torch"):
    raise ModuleNotFoundError(
        "a function as the reference needs PyTorch: install it, or pass an array of expected values"
    )
