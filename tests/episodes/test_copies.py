"""Telling copies from images that are only alike."""

import io

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits, load_sample_image

from ulda_jax.episodes.copies import distinct_rows


def pixels_of(images, size, mode="RGB"):
    resized = [x.convert(mode).resize((size, size), Image.Resampling.BILINEAR) for x in images]
    return np.stack([np.atleast_3d(x) for x in resized])


def saved(image, form, **options):
    image.save(file := io.BytesIO(), form, **options)
    return Image.open(file)


@pytest.mark.parametrize(("size", "mode"), [(12, "RGB"), (28, "L"), (84, "RGB")])
@pytest.mark.parametrize(
    "again",
    [
        lambda x: x,
        lambda x: saved(x, "JPEG", quality=50),
        lambda x: saved(x, "WEBP"),
        lambda x: saved(x.reduce(2), "JPEG"),
    ],
    ids=["same", "jpeg", "webp", "halved"],
)
def test_a_photograph_that_is_saved_again_is_a_copy_and_one_that_overlaps_is_not(again, size, mode):
    photo = Image.fromarray(load_sample_image("china.jpg"))
    crops = [photo.crop((left, 150, left + 200, 350)) for left in range(0, 400, 50)]
    pixels = pixels_of([*crops, *map(again, crops)], size, mode)
    assert distinct_rows(pixels, np.zeros(16, int)).tolist() == list(range(8))


def test_digits_that_are_only_alike_are_kept():
    digits = load_digits()
    kept = distinct_rows(np.uint8(15 * digits.images)[..., None], digits.target)
    assert len(kept) > 0.998 * len(digits.target)


def test_the_first_of_each_class_is_kept_over_many_blocks_and_blank_images_are_compared_too():
    random = np.random.default_rng(0)
    pictures = random.integers(0, 256, (300, 8, 8, 1), np.uint8)
    pictures[:3] = np.reshape([0, 1, 255], (3, 1, 1, 1))
    which, labels = random.integers(300, size=1500), random.integers(2, size=1500)
    firsts = np.unique(2 * which + labels, return_index=True)[1]
    np.testing.assert_array_equal(distinct_rows(pictures[which], labels), np.sort(firsts))
