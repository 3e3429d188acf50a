"""Lists and arrays of images are read as their files would be."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.images.pictures import COLOUR, GREY, HOW
from ulda_jax import UldaError
from ulda_jax.images.folders import scan
from ulda_jax.images.reading import decode
from ulda_jax.images.survey import digests

CLEAR = np.dstack([COLOUR, GREY])


@pytest.mark.parametrize("pixels", [GREY, COLOUR, CLEAR, CLEAR[..., 2:], GREY > 99])
def test_an_array_decodes_as_its_file_does(tmp_path, pixels):
    Image.fromarray(pixels[:20]).save(tmp_path / "a.png")
    for images in ([pixels[:20]], pixels[None, :20], jnp.asarray(pixels[None, :20])):
        ((name, _, content),) = scan(images).entries
        assert name == "0"
        np.testing.assert_array_equal(decode(content, HOW), decode(tmp_path / "a.png", HOW))


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "I;16"])
def test_a_pil_image_decodes_as_its_file_does(tmp_path, mode):
    path = tmp_path / ("a.jpg" if mode == "CMYK" else "a.png")
    deep = Image.fromarray(GREY[:20].astype(np.uint16) * 16)
    image = deep if mode == "I;16" else Image.fromarray(CLEAR[:20]).convert(mode)
    (exif := Image.Exif())[274] = 6
    image.save(path, exif=exif)
    with Image.open(path) as opened:
        folder = scan(opened)
    assert folder.numbered
    np.testing.assert_array_equal(decode(folder.entries[0].content, HOW), decode(path, HOW))


@pytest.mark.parametrize("kind", [list, iter, pd.Series, lambda x: np.array(x, str)])
def test_paths_keep_their_order_and_their_names(photos, kind):
    names = [f"{photos}/kind04/1.png", f"{photos}/gone.png", f"{photos}/./kind00/0.png"]
    folder = scan(kind(names))
    assert [entry.name for entry in folder.entries] == names[::2]
    assert (folder.skipped, folder.numbered) == ({names[1]: "no such file"}, False)


def test_digests_tell_shapes_apart_and_find_copies():
    images = [GREY, GREY.reshape(16, 64), GREY.reshape(16, 16, 4), np.asfortranarray(GREY)]
    found = digests(scan(images).entries)
    assert (len(set(found)), found[0]) == (3, found[3])


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (np.zeros((2, 8, 8, 3)), "float64.*uint8"),
        (np.zeros((2, 3, 8, 8), np.uint8), "channels last"),
        (COLOUR, "looks like one image"),
        (GREY, "array of shape"),
        ({"a.png": "cat"}, "cannot be a dict"),
        (pd.DataFrame({"path": ["a.png"]}), "cannot be a DataFrame"),
        (None, "cannot be a NoneType"),
        ([3], "Image 0 is of type int"),
        ([], "empty"),
        (["a.png", "a.png"], "a.png 2 times"),
    ],
)
def test_anything_else_is_told_what_to_give(images, message):
    with pytest.raises(UldaError, match=message):
        scan(images)
