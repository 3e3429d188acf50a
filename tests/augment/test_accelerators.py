"""The forms that accelerators get, lowered for them, and run here."""

import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ulda_jax import Config, augment
from ulda_jax.augment import colour, lookups, spatial
from ulda_jax.recipes import parts

KEYS = jax.random.split(jax.random.key(0), 40)


def test_a_gpu_gathers_and_pays_for_no_product():
    def operations(key, image):
        return colour.equalize(spatial.rotate(augment.crop(4)(key, image), 10.0))

    image = jax.ShapeDtypeStruct((20, 20, 3), jnp.float32)
    on_gpu, on_tpu = (
        jax.export.export(jax.jit(operations), platforms=[x])(KEYS[0], image).mlir_module()
        for x in ("cuda", "tpu")
    )
    assert ("stablehlo.gather" in on_gpu, "dot_general" in on_gpu) == (True, False)
    assert ("stablehlo.gather" in on_tpu, "dot_general" in on_tpu) == (False, True)


def test_on_a_tpu_no_operator_scatters_or_gathers_single_pixels():
    every = tuple(parts.operators(Config()))
    views = parts.views(Config(support_augment=every, query_augment=("r",)))
    images = jax.ShapeDtypeStruct((2, 5, 1, 84, 84, 3), jnp.uint8)
    exported = jax.export.export(jax.jit(jax.vmap(views)), platforms=["tpu"])
    module = exported(KEYS[:2], images).mlir_module()
    assert "stablehlo.scatter" not in module
    starts = re.findall(r"stablehlo.gather.* : \(tensor<\w+>, tensor<([\dx]*)xi32>\)", module)
    assert len(starts) == module.count('"stablehlo.gather"') > 0
    assert max(math.prod(map(int, shape.split("x"))) for shape in starts) < 84


def test_a_forced_form_reaches_what_was_traced_before_and_then_ends():
    def gathers():
        return "gather" in jax.jit(colour.equalize).lower(jnp.ones((4, 4, 1))).as_text()

    assert gathers()
    with lookups.forced("one_hot"):
        assert not gathers()
    assert gathers()


def within(degrees):
    return lambda key: jax.random.uniform(key, minval=-degrees, maxval=degrees)


@pytest.mark.parametrize("shape", [(20, 20, 3), (13, 17, 1)])
@pytest.mark.parametrize(
    ("operation", "tolerance"),
    [
        (lambda key, image: spatial.rotate(image, within(59)(key)), 0),
        (lambda key, image: spatial.shear_x(image, within(1)(key)), 0),
        (lambda key, image: colour.equalize(jnp.tile(image, (3, 3, 1))), 0),
        (augment.crop(4), 0),
        (augment.warp(), 1e-2),
    ],
    ids=["rotate", "shear", "equalize", "crop", "warp"],
)
def test_one_hot_products_give_the_pictures_that_gathers_give(
    operation, tolerance, shape, monkeypatch
):
    images = np.round(255 * np.random.default_rng(0).random((len(KEYS), *shape), "f") ** 2)
    expected = jax.jit(jax.vmap(operation))(KEYS, images)
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda tpu, default: tpu())
    dense = jax.jit(jax.vmap(lambda *x: operation(*x))).lower(KEYS, images)
    assert "gather" not in dense.as_text()
    np.testing.assert_allclose(dense.compile()(KEYS, images), expected, atol=tolerance, rtol=0)
