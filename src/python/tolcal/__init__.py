"""Measured tolerances for floating-point kernels.

tolcal.assert_close(my_attention(q, k, v), F.scaled_dot_product_attention, q, k, v)
"""

from importlib import import_module
from typing import TYPE_CHECKING

# pytest imports the package for its plug-in in every run, so NumPy and the library are loaded only
# when a name is first used.
if TYPE_CHECKING:
    from ._public import *  # noqa: F403

    __version__: str
else:

    def __getattr__(name: str) -> object:
        if not name.startswith("_") or name in ("__all__", "__version__"):
            public = import_module("._public", __name__)
            if name.startswith("_") or name in public.__all__:
                return getattr(public, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "__version__"]
