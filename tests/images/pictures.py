"""A small picture whose every pixel is known, for the tests of decoding."""

from dataclasses import replace

import numpy as np

from ulda_jax.images.preprocessing import Preprocessing
from ulda_jax.images.reading import decode

HOW = Preprocessing(32)
Y, X = np.indices((32, 32))
COLOUR = np.stack([8 * X, 8 * Y, 250 - 4 * X], axis=-1).astype(np.uint8)
GREY = COLOUR[..., 0]


def close(content, expected, tolerance=0.0, **settings):
    pixels = decode(content, replace(HOW, **settings))
    return np.abs(pixels.astype(float) - np.atleast_3d(expected)).mean() <= tolerance
