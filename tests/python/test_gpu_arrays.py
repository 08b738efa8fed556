"""JAX's and CuPy's arrays, on a GPU."""

import numpy as np
import pytest
import tolcal

pytestmark = [pytest.mark.on_a_cpu, pytest.mark.on_a_device]


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def test_cupy():
    cupy = pytest.importorskip("cupy")
    x = cupy.asarray(normal(64, 4096))
    tolcal.assert_close(x.sum(1), x.sum(1, dtype=float), x)
    assert not tolcal.check(x[:, 1:].sum(1), x.sum(1, dtype=float), x).passed


def test_jax_whose_f32_products_default_to_tf32():
    jax = pytest.importorskip("jax")
    if jax.default_backend() == "cpu":
        pytest.skip("JAX has no GPU")
    a, b = (jax.numpy.asarray(x) for x in normal(2, 256, 256))

    def reference(a, b):
        return a.astype("float32") @ b.astype("float32")

    def full(a, b):
        return jax.numpy.matmul(a, b, precision="highest")

    tolcal.assert_kernel(full, reference, a, b)
    assert not tolcal.check_kernel(lambda a, b: full(a, b) * 1.001, reference, a, b).passed
