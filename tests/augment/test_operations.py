import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image, ImageEnhance
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from scipy.stats import chisquare

from experiments.timing import pillow_episodes
from ulda_jax import Config
from ulda_jax.augment import colour, spatial
from ulda_jax.augment import policy as autoaugment
from ulda_jax.recipes import parts

KEYS = jax.random.split(jax.random.key(0), 400)


def pictures(channels):
    random = np.random.default_rng(0)
    coarse = Image.fromarray(random.integers(30, 220, (6, 6, 3), np.uint8))
    smooth = np.asarray(coarse.resize((40, 40), Image.Resampling.BICUBIC))
    noise = random.integers(0, 256, (40, 40, 3), np.uint8)
    return np.stack([smooth, noise, noise // 64 * 50, np.full_like(noise, 77)])[..., :channels]


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", autoaugment.OPERATIONS)
def test_autoaugment_operation_agrees_with_pillow(name, channels):
    images = pictures(channels)
    ours = jax.jit(jax.vmap(autoaugment.OPERATIONS[name], (0, None, None)))
    for level, sign in [(0, 1), (3, -1), (5, 1), (7, 1), (8, -1), (9, 1)]:
        actual = np.round(ours(jnp.float32(images), jnp.float32(level / 9), jnp.float32(sign)))
        for image, result in zip(images, actual, strict=True):
            oracle = pillow_episodes.OPERATIONS[name](
                Image.fromarray(image.squeeze()), level / 9, sign
            )
            error = np.abs(result - np.atleast_3d(oracle))
            if name in ("rotate", "shear_x"):  # a sample on a pixel's border may fall either way
                assert np.mean(error > 0) < 0.03
            else:
                assert error.max() <= 2


def test_brightness_agrees_with_pillow():
    image = pictures(3)[1]
    expected = ImageEnhance.Brightness(Image.fromarray(image)).enhance(1.3)
    np.testing.assert_allclose(colour.brightness(jnp.float32(image), 1.3), expected, atol=1)


# Cubuk et al. (2019), the ImageNet policy, in order.
PUBLISHED = """
posterize .4 8 rotate .6 9; solarize .6 5 autocontrast .6 0; equalize .8 0 equalize .6 0;
posterize .6 7 posterize .6 6; equalize .4 0 solarize .2 4; equalize .4 0 rotate .8 8;
solarize .6 3 equalize .6 0; posterize .8 5 equalize 1 0; rotate .2 3 solarize .6 8;
equalize .6 0 posterize .4 6; rotate .8 8 color .4 0; rotate .4 9 equalize .6 0;
equalize 0 0 equalize .8 0; invert .6 0 equalize 1 0; color .6 4 contrast 1 8;
rotate .8 8 color 1 2; color .8 8 solarize .8 7; sharpness .4 7 invert .6 0;
shear_x .6 5 equalize 1 0; color .4 0 equalize .6 0; equalize .4 0 solarize .2 4;
solarize .6 5 autocontrast .6 0; invert .6 0 equalize 1 0; color .6 4 contrast 1 8;
equalize .8 0 equalize .6 0
"""
SUB_POLICIES = [
    tuple((w[i], float(w[i + 1]), int(w[i + 2])) for i in (0, 3))
    for w in map(str.split, PUBLISHED.split(";"))
]


def pillow_outcomes(image, release):
    """Every picture that the policy can make of `image`, and its probability."""
    policy, outcomes = SUB_POLICIES[:-1] if release else SUB_POLICIES, []
    for steps in policy:
        reached = [(Image.fromarray(image), 1 / len(policy))]
        for name, probability, level in steps:
            signs = (1,) if release and name == "rotate" else (1, -1)
            reached = [(x, p * (1 - probability)) for x, p in reached] + [
                (pillow_episodes.OPERATIONS[name](x, level / 9, sign), p * probability / len(signs))
                for x, p in reached
                for sign in signs
            ]
        outcomes += [(np.float32(x), p) for x, p in reached if p]
    return map(np.array, zip(*outcomes, strict=True))


def test_the_policy_is_the_published_one():
    assert list(autoaugment.POLICY) == SUB_POLICIES


@pytest.mark.slow
@pytest.mark.parametrize("release", [False, True])
def test_autoaugment_makes_pillows_pictures_as_often_as_the_policy_says(release):
    image, keys = pictures(3)[0], jax.random.split(jax.random.key(0), 3000)
    drawn = jax.jit(jax.vmap(autoaugment.autoaugment(release=release), (0, None)))(keys, image)
    outcomes, chances = pillow_outcomes(image, release)

    def gaps(a, b):
        return cdist(*(np.reshape(x, (len(x), -1))[:, ::7] for x in (a, b)), "cityblock") / 686

    _, kinds = connected_components(gaps(outcomes, outcomes) < 3)  # pictures that look the same
    distances = gaps(drawn, outcomes)
    assert distances.min(axis=1).max() < 3
    counts = np.bincount(kinds[distances.argmin(axis=1)], minlength=kinds.max() + 1)
    assert len(counts) > 25
    assert chisquare(counts, len(keys) * np.bincount(kinds, chances)).pvalue > 0.01


def test_crop_takes_every_offset_and_pads_with_black():
    image = 1 + jnp.arange(25.0).reshape(5, 5, 1)
    padded = np.pad(image[..., 0], 1)
    expected = {padded[y : y + 5, x : x + 5].tobytes() for y in range(3) for x in range(3)}
    crops = jax.vmap(spatial.crop(1), (0, None))(KEYS, image)
    assert {np.asarray(crop).tobytes() for crop in crops} == expected


def test_warps_with_no_freedom_change_nothing():
    image = jnp.float32(pictures(3)[1])
    still = jax.jit(spatial.warp(0.0, 0.0, 0.0, 0.0, 0.0))
    np.testing.assert_allclose(still(KEYS[0], image), image, atol=0.01)


def test_resized_crop_stays_inside_the_image():
    crops = jax.jit(jax.vmap(spatial.resized_crop(), (0, None)))(KEYS, jnp.full((12, 12, 1), 200.0))
    np.testing.assert_allclose(crops, 200.0, atol=0.01)


def test_resized_crops_cover_the_range_of_areas():
    ramps = jnp.float32(np.indices((64, 64)).transpose(1, 2, 0))  # each pixel holds its place
    crop = parts.operators(Config(min_crop_area=0.1, max_crop_area=0.4))["resized_crop"]()
    crops = np.asarray(jax.jit(jax.vmap(crop, (0, None)))(KEYS, ramps))
    areas = ((crops[:, 48, 48] - crops[:, 16, 16]) / 32).prod(axis=1)
    assert 0.099 < areas.min() < 0.13
    assert 0.37 < areas.max() < 0.401


def test_a_resized_crop_of_everything_shrinks_as_pillow_does(monkeypatch):
    monkeypatch.setattr(jax.random, "uniform", lambda key, shape: jnp.array([1, 0.5, 0, 0]))
    image = pictures(3)[1]
    expected = Image.fromarray(image).resize((16, 16), Image.Resampling.BILINEAR)
    shrunk = jax.jit(spatial.resized_crop(size=16))(KEYS[0], jnp.float32(image))
    np.testing.assert_allclose(shrunk, expected, atol=1.01)


def test_hue_turns_colours_about_the_axis_of_greys():
    image, turn = np.float32(pictures(3)[1]), jax.jit(colour.turn_hue)
    rotation = Rotation.from_rotvec(0.2 * np.pi * np.ones(3) / 3**0.5).as_matrix()
    np.testing.assert_allclose(turn(image, 0.1), np.clip(image @ rotation.T, 0, 255), atol=1e-3)
    np.testing.assert_allclose(turn(image[..., :1], 0.1), image[..., :1])


@pytest.mark.parametrize(
    "name", ["ta", "aa", "hue", "grey", "flip", "resized_crop", "warp", "stroke", "drop_pixels"]
)
def test_random_operator_keeps_shape_and_range_and_follows_its_key(name):
    augment, image = parts.operators(Config())[name](), jnp.float32(pictures(3)[0])
    keys = KEYS[np.r_[0, 0:30]]
    views = np.asarray(jax.jit(jax.vmap(augment, (0, None)))(keys, image))
    assert views.shape == (31, *image.shape)
    assert -0.01 <= views.min() <= views.max() <= 255.01
    np.testing.assert_array_equal(views[0], views[1])
    assert np.ptp(views, axis=0).max() > 10
