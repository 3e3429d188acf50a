import jax.numpy as jnp
import numpy as np
import pytest

from ulda_jax.backbones.cpu import amx

pytestmark = pytest.mark.skipif(not amx.available(), reason="needs AMX")


def whole(*shape):
    """Their products and sums are exact in bfloat16 and float32."""
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(np.float32)


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 3, 2), (35, 40, 70)])
def test_a_dense_layer_is_numpys(rows, inputs, outputs):
    x, kernel, bias = whole(2, rows, inputs), whole(inputs, outputs), whole(outputs)
    np.testing.assert_array_equal(amx.dense(x, amx.packed_kernel(kernel), bias), x @ kernel + bias)


def test_factors_are_rounded_to_the_nearest_bfloat16():
    x, kernel = np.random.default_rng(0).standard_normal((2, 33, 33), np.float32)
    rounded = [np.float32(a.astype(jnp.bfloat16)) for a in (x, kernel)]
    ours = amx.dense(x, amx.packed_kernel(kernel), np.zeros(33, np.float32))
    np.testing.assert_allclose(ours, np.matmul(*rounded), atol=1e-4)
