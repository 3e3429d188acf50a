import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.stats import binomtest, chisquare

from ulda_jax import UldaError, augment
from ulda_jax.augment.policy import RANDOM_OPERATIONS

KEYS = jax.random.split(jax.random.key(0), 700)
IMAGE = np.random.default_rng(0).integers(20, 230, (12, 20, 3), np.uint8)


def draws(operator, count=700):
    return np.asarray(jax.jit(jax.vmap(operator, (0, None)))(KEYS[:count], IMAGE))


def share_like(images, expected):
    return int((images == expected).all(axis=(1, 2, 3)).sum())


def test_blur_is_scipys_gaussian_over_the_pixels_that_exist():
    blurred, weights = (
        gaussian_filter(x, (1.5, 1.5, 0), mode="constant", truncate=9)
        for x in (IMAGE.astype(float), np.ones(IMAGE.shape))
    )
    np.testing.assert_allclose(draws(augment.blur(1.5, 1.5), 1)[0], blurred / weights, atol=1e-2)


@pytest.mark.parametrize(
    ("operator", "changed", "chance"),
    [
        (augment.vertical_flip(), IMAGE[::-1], 0.5),
        (augment.randomly(lambda key, image: 255 - image, 0.2), 255 - IMAGE, 0.2),
        (augment.randomly(augment.flip(), 0.5), IMAGE[:, ::-1], 0.25),  # the two draws are apart
    ],
)
def test_a_share_of_the_images_is_changed_and_the_rest_are_not(operator, changed, chance):
    images = draws(operator)
    assert share_like(images, changed) + share_like(images, IMAGE) == len(images)
    assert binomtest(share_like(images, changed), len(images), chance).pvalue > 0.001


def test_patch_masks_hide_an_exact_share_of_whole_patches_anywhere():
    images = draws(augment.patch_mask(0.25, grid=4))
    hidden = (images != IMAGE).all(axis=-1)
    patches = hidden[:, ::3, ::5]
    assert (hidden == patches.repeat(3, axis=1).repeat(5, axis=2)).all()
    assert (patches.sum(axis=(1, 2)) == 4).all()
    assert chisquare(patches.sum(axis=0).ravel()).pvalue > 0.001
    assert np.abs(images[hidden] - IMAGE.mean(axis=(0, 1))).max() < 1e-3


@pytest.mark.parametrize(
    ("name", "affine"),
    [
        ("translate_x", (1, 0, 4, 0, 1, 0)),
        ("translate_y", (1, 0, 0, 0, 1, 2)),
        ("shear_y", (1, 0, 0, 0.12, 1, 0)),
    ],
)
def test_randaugments_own_operations_are_pillows(name, affine):
    expected = Image.fromarray(IMAGE).transform(
        (20, 12), Image.Transform.AFFINE, affine, fillcolor=(128,) * 3
    )
    actual = jax.jit(RANDOM_OPERATIONS[name])(jnp.float32(IMAGE), 0.4, 1.0)
    assert np.mean(actual != np.asarray(expected)) <= (0.06 if name == "shear_y" else 0)


@pytest.mark.slow
def test_randaugment_draws_its_14_operations_alike_at_one_strength():
    @jax.jit
    def outcomes(level, sign):
        return [jnp.round(x(jnp.float32(IMAGE), level, sign)) for x in RANDOM_OPERATIONS.values()]

    images = draws(augment.randaugment(1, 15.0))
    possible = np.concatenate([outcomes(0.5, 1.0), outcomes(0.5, -1.0)])
    different, ways = np.unique(possible, axis=0, return_counts=True)
    seen = [share_like(images, x) for x in different]
    assert (len(possible), sum(seen)) == (28, len(images))
    assert chisquare(seen, ways / 28 * len(images)).pvalue > 0.001


@pytest.mark.parametrize(
    "make",
    [
        lambda: augment.blur(0.0),
        lambda: augment.patch_mask(30.0),
        lambda: augment.randaugment(magnitude=31.0),
        lambda: augment.randomly(augment.flip(), 50.0),
        lambda: augment.randomly(augment.tim_add()),
        lambda: draws(augment.randomly(augment.resized_crop(size=4))),
    ],
)
def test_settings_that_make_no_sense_are_refused(make):
    with pytest.raises(UldaError):
        make()
