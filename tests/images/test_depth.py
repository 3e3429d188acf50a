"""One range for a data set's deep pixels. The oracle is each image's 8-bit original."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.helpers import stripes
from ulda_jax import UldaWarning, data
from ulda_jax.data.datasets import open_dataset
from ulda_jax.images.preprocessing import Preprocessing

pytestmark = pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")

# From dim to bright, so that any rule which looks at one image alone gets some wrong.
ORIGINALS = np.array([stripes(n % 18, n, 32) * (n + 1.0) / 24 for n in range(24)]).astype(np.uint8)


def deep(dtype="u2", white=4095):
    values = ORIGINALS / 255 * white
    return (values if "f" in dtype else values.round()).astype(dtype)


def save(folder, images, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images):
        tifffile.imwrite(folder / f"{number:02d}.tif", image, **options)
    return folder


def range_of(folder):
    return open_dataset(str(folder)).settle(Preprocessing(32, pixel_range="auto")).pixel_range


def loaded(folder, split="train", **settings):
    return data.load(folder, split, 32, channels=1, **settings).images[..., 0]


@pytest.mark.parametrize(
    ("dtype", "white"),
    [("u2", 1023), ("u2", 4095), ("u2", 65535), ("i2", 16383), ("f4", 1), ("f8", 255)],
)
def test_brightness_keeps_its_meaning(tmp_path, dtype, white):
    with pytest.warns(UldaWarning, match=f"0 is taken as black and {white} as white.*pixel_range"):
        np.testing.assert_array_equal(loaded(save(tmp_path, deep(dtype, white))), ORIGINALS)


@pytest.mark.parametrize(
    ("dtype", "where", "value"),
    [
        ("u2", np.s_[:, 3, 4], 60000),
        ("u2", np.s_[:, 5:7, 5:7], 9000),
        ("u2", np.s_[:, :8, :8], 65535),
        ("u2", np.s_[:, :20], 65535),
        ("u2", np.s_[:6], 65535),
        ("u2", np.s_[7], 50000),
        ("f4", np.s_[:, :20], -999),
        ("i2", np.s_[:, :20], -32768),
        ("f4", np.s_[:, :20], -9999),
        ("f4", np.s_[:, :20], np.nan),
        ("f4", np.s_[:, :20], np.inf),
        ("f4", np.s_[:, :20], -3.4e38),
        ("f4", np.s_[:, 3, 4], 1e9),
        ("f4", np.s_[:, 3, 4], -1e5),
        ("f4", np.s_[:6], np.nan),
    ],
)
def test_outliers_and_fill_values_do_not_move_the_range(tmp_path, dtype, where, value):
    images, spoilt = deep(dtype), np.zeros(ORIGINALS.shape, bool)
    images[where], spoilt[where] = value, True
    assert range_of(save(tmp_path, images)) == (0, 4095)
    np.testing.assert_array_equal(loaded(tmp_path)[~spoilt], ORIGINALS[~spoilt])


@pytest.mark.parametrize(("dtype", "fill"), [("u2", 55555), ("f4", -123.4), ("f8", 1e20)])
@pytest.mark.parametrize("rule", ["auto", "each"])
def test_declared_no_data_is_black_and_moves_nothing(tmp_path, dtype, fill, rule):
    images = deep(dtype)[-4:]
    images[:, :20] = fill
    found = loaded(save(tmp_path, images, extratags=[(42113, "s", 0, str(fill))]), pixel_range=rule)
    np.testing.assert_array_equal(found[:, 20:], ORIGINALS[-4:, 20:])
    assert not found[:, :20].any()


@pytest.mark.parametrize("shades", [[0, 0], [0, 30000]])
def test_white_paper_is_no_fill(tmp_path, shades):
    images = np.full((6, 32, 32), 65535, "u2")
    images[:, 5:7] = np.array(shades)[:, None]
    assert range_of(save(tmp_path, images)) == (0, 65535)


def test_small_bright_objects_are_no_outliers(tmp_path):
    images = np.random.default_rng(0).integers(90, 110, (6, 256, 256)).astype("u2")
    images[:, 50:54, 50:54] = 3000
    assert range_of(save(tmp_path, images)) == (0, 4095)


@pytest.mark.parametrize(
    ("low", "high"), [(280, 310), (-3, 3), (0, 0.002), (30000, 30900), (0, 3e6)]
)
def test_values_in_other_units_are_stretched_together(tmp_path, low, high):
    found = loaded(save(tmp_path, low + deep("f4", high - low)))
    assert np.ptp(found) > 170
    assert np.corrcoef(found.ravel(), ORIGINALS.ravel())[0, 1] > 0.995


@pytest.mark.parametrize("value", [0, 700, 65535, -5])
def test_blank_images_have_a_range_too(tmp_path, value):
    black, white = range_of(save(tmp_path, np.full((2, 8, 8), value, "i4")))
    assert black <= value <= white


def test_the_training_images_decide_for_every_split(tmp_path):
    save(tmp_path / "train/a", deep()), save(tmp_path / "test/b", deep()[:3])
    np.testing.assert_array_equal(loaded(tmp_path, "test"), ORIGINALS[:3])


def test_a_given_range_is_used_and_what_it_loses_is_named(tmp_path):
    with pytest.warns(UldaWarning, match="clipped to the range 100 to 610"):
        found = loaded(save(tmp_path, deep()), pixel_range=(100, 610))
    np.testing.assert_allclose(found, np.clip((deep() - 100.0) / 2, 0, 255), atol=0.5)


def test_mixed_depths_are_reported_every_time(tmp_path):
    save(tmp_path, [*deep()[-3:], *deep(white=65535)[-3:]])
    Image.fromarray(ORIGINALS[0]).save(tmp_path / "plain.png")
    for _ in range(2):
        with pytest.warns(UldaWarning) as caught:
            np.testing.assert_array_equal(loaded(tmp_path)[-1], ORIGINALS[0])
        said = " ".join(str(warning.message) for warning in caught)
        assert "6 16-bit, such as 00.tif; 1 8-bit, such as plain.png" in said
        assert "3 images" in said.partition("as if of a lower bit depth")[0]


def test_eight_bit_images_leave_the_range_open(photos):
    assert range_of(photos) == "auto"
