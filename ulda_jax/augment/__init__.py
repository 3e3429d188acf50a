"""Augmentations. Each factory returns a pure function, and `vmap` makes it act on a batch.

An `Augment` is `(key, image[H,W,C]) -> image`, on grey levels from 0 to 255, as floats or uint8;
it returns floats. A `Mix` is `(key, images[N,H,W,C]) -> images`, on a set that is scaled to ±1.

>>> import jax, jax.numpy as jnp
>>> from ulda_jax import augment
>>> view = augment.chain(augment.resized_crop(size=16), augment.flip())
>>> keys, images = jax.random.split(jax.random.key(0), 8), jnp.zeros((8, 28, 28, 3))
>>> jax.jit(jax.vmap(view))(keys, images).shape
(8, 16, 16, 3)
"""

from ulda_jax.augment.colour import drop_pixels, grey, hue, jitter
from ulda_jax.augment.masking import blur, patch_mask
from ulda_jax.augment.mixing import tim_add, tim_sub
from ulda_jax.augment.pipeline import chain, randomly, traditional
from ulda_jax.augment.policy import autoaugment, randaugment
from ulda_jax.augment.spatial import crop, flip, resized_crop, stroke, turn, vertical_flip, warp

__all__ = [
    "autoaugment",
    "blur",
    "chain",
    "crop",
    "drop_pixels",
    "flip",
    "grey",
    "hue",
    "jitter",
    "patch_mask",
    "randaugment",
    "randomly",
    "resized_crop",
    "stroke",
    "tim_add",
    "tim_sub",
    "traditional",
    "turn",
    "vertical_flip",
    "warp",
]
