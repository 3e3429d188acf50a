import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw

from tests.images.pictures import COLOUR, GREY, close
from ulda_jax import UldaError, UldaWarning, data

PLANES = np.random.default_rng(0).integers(0, 256, (6, 32, 32), np.uint8)
STACKS = {
    "packed": lambda p: (np.dstack(p), {"photometric": "minisblack", "planarconfig": "contig"}),
    "planar": lambda p: (p, {"photometric": "minisblack", "planarconfig": "separate"}),
    "infrared": lambda p: (
        np.dstack(p),
        {"photometric": "rgb", "extrasamples": [0] * (len(p) - 3)},
    ),
    "imagej": lambda p: (p, {"imagej": True, "metadata": {"axes": "CYX"}}),
    "truncated": lambda p: (p, {"imagej": True, "truncate": True, "metadata": {"axes": "CYX"}}),
    "ome": lambda p: (p, {"ome": True, "photometric": "minisblack", "metadata": {"axes": "CYX"}}),
}


def write(path, kind, planes):
    pixels, options = STACKS[kind](planes)
    tifffile.imwrite(path, pixels, **options)
    return path


@pytest.mark.parametrize("kind", STACKS)
@pytest.mark.parametrize("count", [4, 6])
@pytest.mark.parametrize("gain", [np.uint8(1), np.uint16(257)], ids=["8-bit", "16-bit"])
def test_the_first_three_bands_are_shown_and_the_others_named(tmp_path, kind, count, gain):
    path = write(tmp_path / "a.tif", kind, PLANES[:count] * gain)
    settings = {"pixel_range": (0, 65535)}
    with pytest.warns(UldaWarning, match=f"of {count} bands.*first 3.*--bands") as caught:
        (image,), _ = data.load(tmp_path, image_size=32, **settings)
    assert len(caught) == 1
    np.testing.assert_array_equal(image, np.dstack(PLANES[:3]))
    assert close(path, np.dstack(PLANES[[3, 2, 0]]), bands=(4, 3, 1), **settings)
    assert close(path, PLANES[3], bands=(4,), **settings)


@pytest.mark.parametrize("kind", ["packed", "planar", "imagej"])
@pytest.mark.parametrize("gain", [np.uint8(1), np.uint16(257)], ids=["8-bit", "16-bit"])
def test_a_second_band_is_green_and_not_alpha(tmp_path, kind, gain):
    path = write(tmp_path / "a.tif", kind, PLANES[:2] * gain)
    assert close(path, np.dstack([*PLANES[:2], 0 * GREY]), pixel_range="each")


def test_a_model_of_the_first_release_still_sees_the_first_channel(tmp_path):
    assert close(write(tmp_path / "a.tif", "imagej", PLANES[:3]), PLANES[0], pixel_range="")


@pytest.mark.parametrize("axes", ["ZCYX", "CZYX"])
def test_channels_are_counted_before_slices_however_they_are_stored(tmp_path, axes):
    stack = PLANES.reshape(2, 3, 32, 32)
    stored = stack if axes == "ZCYX" else stack.swapaxes(0, 1)
    options = {"ome": True, "photometric": "minisblack", "metadata": {"axes": axes}}
    tifffile.imwrite(tmp_path / "a.tif", stored, **options)
    assert close(tmp_path / "a.tif", np.dstack(stack.max(axis=0)), pixel_range="auto")
    assert close(tmp_path / "a.tif", PLANES[4], bands=(5,))


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.webp"])
def test_of_several_pages_the_first_is_shown_and_any_can_be_chosen(tmp_path, name):
    first, *rest = map(Image.fromarray, PLANES)
    first.save(tmp_path / name, save_all=True, append_images=rest, lossless=True)
    with pytest.warns(UldaWarning, match="only the first.*--bands"):
        (image,), _ = data.load(tmp_path, image_size=32, channels=1)
    np.testing.assert_array_equal(image[..., 0], PLANES[0])
    assert close(tmp_path / name, PLANES[2], bands=(9 if "webp" in name else 3,))


def test_a_preview_is_no_further_page(tmp_path, recwarn):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(COLOUR)
        tiff.write(COLOUR[::2, ::2], subfiletype=1)
    np.testing.assert_array_equal(data.load(tmp_path, image_size=32).images[0], COLOUR)
    assert not recwarn.list


def test_declared_alpha_is_applied_unless_bands_are_chosen(tmp_path):
    clear = np.dstack([COLOUR, np.where(GREY < 128, 255, 0).astype("u1")])
    tifffile.imwrite(tmp_path / "a.tif", clear.astype("u2") * 257, extrasamples=["unassalpha"])
    Image.fromarray(clear).save(tmp_path / "a.png")
    for path in tmp_path.iterdir():
        assert close(path, np.where(clear[..., 3:], COLOUR, 255))
        assert close(path, COLOUR[..., ::-1], bands=(3, 2, 1))


@pytest.mark.parametrize("gain", [np.uint8(1), np.uint16(16)], ids=["8-bit", "12-bit"])
@pytest.mark.parametrize("water", [0, 20, 32], ids=["land", "coast", "sea"])
def test_infrared_that_its_writer_marked_as_alpha_is_data(tmp_path, gain, water):
    tile = np.dstack(PLANES[:4])
    tile[:, :water, 3] = 0
    tile[:4] = 0  # beyond the scene's edge
    tifffile.imwrite(tmp_path / "a.tif", tile * gain)
    with pytest.warns(UldaWarning, match="of 4 bands.*first 3.*--bands") as caught:
        (image,), _ = data.load(tmp_path, image_size=32, pixel_range=(0, 4080))
    assert len(caught) == 1
    np.testing.assert_array_equal(image, tile[..., :3])


@pytest.mark.parametrize("colour", [(0, 0, 0), None], ids=["ink", "cut-out"])
def test_a_mask_with_smooth_edges_is_applied_as_pillow_applies_it(tmp_path, colour):
    shape = Image.new("L", (128, 128))
    ImageDraw.Draw(shape).ellipse((20, 20, 100, 110), outline=255, width=3 if colour else 30)
    image = Image.new("RGB", (32, 32), colour) if colour else Image.fromarray(COLOUR)
    image.putalpha(shape.reduce(4))
    image.save(tmp_path / "a.tif")
    expected = Image.alpha_composite(Image.new("RGBA", (32, 32), "white"), image)
    assert close(tmp_path / "a.tif", np.asarray(expected)[..., :3])


@pytest.mark.parametrize("count", [5, 6])
def test_an_array_saved_with_its_bands_last_is_no_stack_of_rows(tmp_path, count):
    tifffile.imwrite(tmp_path / "a.tif", np.dstack(PLANES[:count]))
    with pytest.warns(UldaWarning, match=f"of {count} bands.*first 3"):
        (image,), _ = data.load(tmp_path, image_size=32)
    np.testing.assert_array_equal(image, np.dstack(PLANES[:3]))
    assert close(tmp_path / "a.tif", PLANES[4], bands=(5,))


@pytest.mark.parametrize("options", [{}, {"subifds": 1}])
def test_a_preview_that_comes_first_is_passed_over(tmp_path, options):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(COLOUR[::8, ::8], subfiletype=1, **options)
        tiff.write(COLOUR, subfiletype=0)
    assert close(tmp_path / "a.tif", COLOUR, pixel_range="auto")


def test_a_band_that_is_not_there_is_named(photos):
    with pytest.raises(UldaError, match="asks for band 2, and it has 1"):
        data.load(photos, image_size=8, bands=[2])
