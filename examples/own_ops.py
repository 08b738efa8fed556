"""Two ops of one's own: a convolution, and an int8 product with scales.

tolcal calibrate --backend python:examples/own_ops.py --name own
tolcal query --profile own --op convolution --n 100
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[Any]


def convolve(image: Array, filters: Array) -> Array:
    """Given doubles, it is its own reference. Given f16, it adds in f32."""
    wide = np.promote_types(image.dtype, np.float32)
    windows = sliding_window_view(image.astype(wide), filters.shape[2:], axis=(1, 2))
    sums = np.tensordot(filters.astype(wide), windows, axes=((1, 2, 3), (0, 3, 4)))
    return sums.astype(image.dtype)


def draw_convolution(rng: np.random.Generator, n: int, dtype: Any) -> tuple[Array, Array]:
    """n is the number of input channels."""
    image = rng.standard_normal((n, 18, 18))
    filters = rng.standard_normal((16, n, 3, 3))
    return image.astype(dtype), filters.astype(dtype)


def scaled_product(a: Array, b: Array, row_scales: Array, column_scales: Array) -> Array:
    sums = a.astype(np.int32) @ b.astype(np.int32)
    product: Array = sums.astype(row_scales.dtype) * row_scales * column_scales
    return product


def draw_product(rng: np.random.Generator, n: int, dtype: Any) -> tuple[Array, ...]:
    a = rng.integers(-127, 128, (32, n), dtype)
    b = rng.integers(-127, 128, (n, 32), dtype)
    row_scales = rng.uniform(0.005, 0.02, (32, 1)).astype(np.float32)
    column_scales = rng.uniform(0.005, 0.02, 32).astype(np.float32)
    return a, b, row_scales, column_scales


OPS = {
    "convolution": {
        "kernel": convolve,
        "reference": convolve,
        "draw": draw_convolution,
        "dtypes": ["f32", "f16"],
        "sizes": "1..256",
    },
    "scaled_int8": {
        "kernel": scaled_product,
        "reference": scaled_product,
        "draw": draw_product,
        "dtypes": ["i8"],
        "sizes": "16..4096",
    },
}
