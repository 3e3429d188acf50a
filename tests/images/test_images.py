import io
import struct
import sys
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, JpegImagePlugin

from tests.images.pictures import COLOUR, GREY, HOW, X, close
from ulda_jax import UldaError
from ulda_jax.images.preprocessing import Preprocessing
from ulda_jax.images.reading import decode


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("a.JPG", 3),
        ("a.jpeg", 3),
        ("a.Png", 0),
        ("a.TIFF", 0),
        ("a.bmp", 0),
        ("a.webp", 3),
        ("a.gif", 6),
    ],
)
def test_formats(tmp_path, name, tolerance):
    Image.fromarray(COLOUR).save(tmp_path / name)
    assert close(tmp_path / name, COLOUR, tolerance)


def test_heic_is_read_with_the_extra_and_names_it_without(tmp_path, monkeypatch):
    pillow_heif.from_pillow(Image.fromarray(COLOUR)).save(tmp_path / "a.HEIC", quality=95)
    assert close(tmp_path / "a.HEIC", COLOUR, 4)
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(UldaError, match="heic extra"):
        decode(tmp_path / "a.HEIC", HOW)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "deep.tif"])
def test_exif_orientation_is_applied(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = np.rot90(GREY).astype(np.uint16) * 257 if "deep" in name else np.rot90(GREY)
    Image.fromarray(sideways).save(tmp_path / name, exif=exif)
    assert close(tmp_path / name, GREY, 2)


@pytest.mark.parametrize("picture", [GREY, COLOUR], ids=["grey", "colour"])
@pytest.mark.parametrize(
    ("dtype", "white"), [("u2", 65535), ("u2", 4095), ("i4", 4095), ("f4", 1), ("f8", 255)]
)
def test_deep_images_look_like_their_eight_bit_originals(tmp_path, picture, dtype, white):
    deep = (picture / 255 * white).astype(dtype)
    tifffile.imwrite(
        tmp_path / "a.tif", deep, photometric="rgb" if deep.ndim == 3 else None, compression="lzw"
    )
    assert close(tmp_path / "a.tif", picture, 0.1)
    if dtype == "u2":
        assert close(bytes(imagecodecs.png_encode(deep)), picture, 0.1)


def test_floats_outside_any_usual_range_are_stretched(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", (X / 31 * 6 - 3).astype("f4"))
    assert close(tmp_path / "a.tif", X / 31 * 255, 0.5)


@pytest.mark.parametrize(
    ("mode", "name"),
    [
        ("1", "a.png"),
        ("1", "a.tif"),
        ("L", "a.png"),
        ("P", "a.png"),
        ("CMYK", "a.tif"),
        ("CMYK", "a.jpg"),
        ("LA", "a.png"),
        ("RGBA", "a.png"),
    ],
)
def test_modes_give_the_same_picture(tmp_path, mode, name):
    ink = np.where(X < 16, 0, 255).astype(np.uint8)
    Image.fromarray(ink).convert(mode).save(tmp_path / name)
    assert close(tmp_path / name, ink, 1)


@pytest.mark.parametrize("ink", [0, 255])
def test_ink_on_a_transparent_background_stays_visible(tmp_path, ink):
    pixels = np.full((32, 32, 4), ink, np.uint8)
    pixels[..., 3] = np.where(X < 16, 255, 0)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert close(tmp_path / "a.png", np.where(X < 16, ink, 255 - ink))


def test_a_large_photo_is_stretched_and_decoded_at_reduced_size(tmp_path, monkeypatch):
    Image.fromarray(COLOUR).resize((6000, 4000), Image.Resampling.NEAREST).save(tmp_path / "a.jpg")
    sizes, load = [], JpegImagePlugin.JpegImageFile.load
    monkeypatch.setattr(
        JpegImagePlugin.JpegImageFile, "load", lambda self: sizes.append(self.size) or load(self)
    )
    assert close(tmp_path / "a.jpg", COLOUR, 2)
    assert set(sizes) == {(750, 500)}


@pytest.mark.parametrize("turned", [False, True])
def test_a_thin_image_is_padded_with_its_own_background(turned):
    thin = np.full((8, 32, 3), (200, 150, 100), np.uint8)
    thin[2:6, 4:28] = COLOUR[:4, :24]
    square = np.full((32, 32, 3), (200, 150, 100), np.uint8)
    square[12:20] = thin
    if turned:
        thin, square = thin.swapaxes(0, 1), square.swapaxes(0, 1)
    assert close(thin, square, pad=True)
    assert not close(thin, square, 10)
    assert close(np.full((1, 999), 7, np.uint8), 7, pad=True, channels=1)


def test_grey_and_inverted():
    np.testing.assert_array_equal(decode(GREY, Preprocessing(32, 1, True))[..., 0], 255 - GREY)


@pytest.mark.parametrize("side", [12_000, 60_000])
def test_an_image_past_the_limit_is_refused_from_its_header(side):
    encoded = io.BytesIO()
    Image.new("L", (1, 1)).save(encoded, "PNG")
    data = encoded.getvalue()
    header = data[12:16] + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(UldaError, match="limit of 120,000,000 pixels"):
        decode(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:], HOW)
