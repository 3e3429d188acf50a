"""Operations that hide detail."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import Augment, Image
from ulda_jax.augment.levels import on_floats


def _gaussian_weights(size: int, sigma: Array) -> Array:
    """Row `i` weighs the pixels of a line for pixel `i`. At an edge it is scaled to sum to 1."""
    places = jnp.arange(size)
    return jax.nn.softmax(-0.5 * ((places[:, None] - places) / sigma) ** 2, axis=1)


def blur(min_sigma: float = 0.1, max_sigma: float = 2.0) -> Augment:
    """Blur with a Gaussian of random width, as SimCLR does.

    Args:
        min_sigma: The least standard deviation, in pixels.
        max_sigma: The greatest. SimCLR's 2 is for images of 224 pixels.

    Returns:
        `(key, image) -> image`.
    """
    if not 0 < min_sigma <= max_sigma:
        raise UldaError(f"blur needs 0 < min_sigma ≤ max_sigma, not {min_sigma} and {max_sigma}.")

    def augment(key: Array, image: Image) -> Image:
        sigma = jax.random.uniform(key, minval=min_sigma, maxval=max_sigma)
        down, across = (_gaussian_weights(size, sigma) for size in image.shape[:2])
        return jnp.einsum("yi,ijc,xj->yxc", down, image, across, precision="highest")

    return on_floats(augment)


def patch_mask(share: float = 0.3, grid: int = 8) -> Augment:
    """Hide random patches under the image's mean colour, as BECLR does for its student.

    Args:
        share: Of the patches to hide, rounded to a whole number.
        grid: How many patches there are along each side.

    Returns:
        `(key, image) -> image`. It works on any scale of levels.
    """
    if not (0 <= share <= 1 and 1 <= grid <= 64):
        raise UldaError(
            f"patch_mask needs a share of 0 to 1 and a grid of 1 to 64, not {share} and {grid}."
        )

    def augment(key: Array, image: Image) -> Image:
        order = jax.random.permutation(key, grid * grid).reshape(grid, grid)
        down, across = (np.eye(grid)[np.arange(n) * grid // n] for n in image.shape[:2])
        hidden = jnp.asarray(down) @ (order < round(share * grid * grid)) @ across.T
        return jnp.where(hidden[..., None] > 0, image.mean(axis=(0, 1)), image)

    return on_floats(augment)
