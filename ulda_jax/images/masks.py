"""Telling transparency from data. GDAL and tifffile mark any fourth band as alpha: infrared too."""

import numpy as np
from PIL import Image, ImageFilter

from ulda_jax.images import depth
from ulda_jax.images.preprocessing import UNSTATED

_CLEAR, _OPAQUE = 2, 250
_LOOKED_AT = 512  # rows and columns
_STRAY_SHARE = 0.05


def is_mask(alpha: np.ndarray, colours: np.ndarray) -> bool:
    """Judge whether a band that is marked as alpha plainly is a mask.

    It is if it is clear or opaque everywhere but along the edges between the two, or if it holds
    the whole picture, as with ink of one colour.

    Args:
        alpha: The band, `[H,W,1]`.
        colours: The other bands, `[H,W,K]`.

    Returns:
        False if it may be data.
    """
    step = -(-max(alpha.shape[:2]) // _LOOKED_AT)
    alpha, colours = alpha[::step, ::step], colours[::step, ::step]
    levels = depth.to_eight_bits(alpha, UNSTATED)[..., 0]
    clear, opaque = levels <= _CLEAR, levels >= _OPAQUE
    if clear.all():  # as infrared is over open water
        return False
    if _is_flat(colours.reshape(-1, colours.shape[2])):
        return bool(clear.any())
    # Thin strokes never become opaque, but then there is nothing to see between them.
    edge = (
        _near(clear) if clear.any() and _is_flat(colours[clear]) else _near(clear) & _near(opaque)
    )
    return bool((~clear & ~opaque & ~edge).sum() <= _STRAY_SHARE * (~clear).sum())


def _is_flat(pixels: np.ndarray) -> bool:
    return bool((pixels == pixels[0]).all())


def _near(where: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(where.view(np.uint8)).filter(ImageFilter.MaxFilter(5))) > 0
