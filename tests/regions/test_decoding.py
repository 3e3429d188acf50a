"""A region reads as the file that Pillow would cut from the upright image."""

import json
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from experiments.embed import command as embed_command
from tests.helpers import ROOT, SAMPLE_RUN, as_flags
from tests.regions.scenes import BOXES, NAMES, noise, write_images
from ulda_jax import UldaError, embed, load_model
from ulda_jax.images import decoding, pillow_formats, tiff_parts
from ulda_jax.images.boxes import Box, Frame, Region, split_name
from ulda_jax.images.preprocessing import Preprocessing
from ulda_jax.images.reading import open_image, opened, whole_frame
from ulda_jax.images.views import open_within_image
from ulda_jax.regions import find_regions

pytestmark = pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")

HOW = Preprocessing(8, pixel_range=(0, 255))
BOX = Box(7, 11, 30, 22)
ROWS = [{"image": "a.png", **Box(*box)._asdict()} for box in BOXES.values()]


def shown(content):
    return np.asarray(open_image(content, 8, HOW))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif", "in parts.tif"])
def test_a_box_is_of_the_upright_image(tmp_path, monkeypatch, name, orientation):
    (exif := Image.Exif())[274] = orientation
    Image.fromarray(noise()).save(path := tmp_path / name, exif=exif)
    with path.open("rb") as file:
        upright = ImageOps.exif_transpose(Image.open(file))
    if "parts" in name:
        monkeypatch.setattr(tiff_parts, "_LARGE_PIXELS", 0)
    assert whole_frame(path).upright == upright.size
    np.testing.assert_array_equal(shown(Region(path, name, BOX)), upright.crop(BOX.corners))
    frame = Frame(80, 50, orientation)
    assert frame.as_shown(frame.as_stored(BOX)) == BOX


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (noise(), {"tile": (16, 32), "compression": "zlib", "predictor": True}),
        (noise(), {"tile": (16, 16), "compression": "jpeg"}),
        (noise(), {"tile": (32, 16)}),
        (noise(), {"rowsperstrip": 7, "compression": "lzw"}),
        (noise().astype(">u2"), {"byteorder": ">"}),
        (noise(0, (3, 50, 80)), {"photometric": "rgb", "planarconfig": "separate"}),
        (noise(0, (3, 50, 80)), {"photometric": "rgb", "tile": (16, 16)}),
        (noise(0, (5, 2, 50, 80)), {"ome": True, "tile": (16, 16), "metadata": {"axes": "ZCYX"}}),
    ],
)
def test_a_tiff_in_parts_has_the_pixels_of_the_whole(tmp_path, monkeypatch, pixels, options):
    tifffile.imwrite(path := tmp_path / "a.tif", pixels, **options)
    whole = shown(path).astype(int)
    monkeypatch.setattr(tiff_parts, "_LARGE_PIXELS", 0)
    monkeypatch.setattr(tifffile.TiffPage, "asarray", None)
    with opened(path, HOW) as picture:
        assert picture.load_part
    for x, y, width, height in (BOX, (0, 0, 80, 50), (79, 49, 1, 1), (32, 16, 16, 16)):
        part = shown(Region(path, "", Box(x, y, width, height)))
        np.testing.assert_allclose(part, whole[y : y + height, x : x + width], atol=0)
    with pytest.raises(UldaError, match="not lie within its image of 80×50"):
        shown(Region(path, "", Box(70, 0, 11, 5)))


def test_an_image_is_decoded_once_for_all_its_regions(model, tmp_path, monkeypatch):
    loads, describe = [], pillow_formats._describe

    def counting(*arguments):
        picture = describe(*arguments)
        return picture._replace(load=lambda: loads.append(1) or picture.load())

    for seed in range(5):
        Image.fromarray(noise(90 + seed, (64, 64 if seed == 2 else 16))).save(
            tmp_path / f"{seed}.png"
        )
    regions = find_regions(tmp_path, tile=8)
    np.random.default_rng(0).shuffle(regions.entries)
    monkeypatch.setattr(pillow_formats, "_describe", counting)
    monkeypatch.setattr(decoding, "_WINDOW_IMAGES", 40)
    for _ in range(2):  # the second time, from the cache
        assert (len(embed(model, regions).paths), len(loads)) == (128, 5)


def test_regions_have_the_features_of_the_same_cells_as_files(model, tmp_path):
    write_images(tmp_path)
    for seed in (0, 5):  # which the cache must tell apart
        Image.fromarray(pixels := noise(seed)).save(tmp_path / "a.png")
        cells = [pixels[y : y + height, x : x + width] for x, y, width, height in BOXES.values()]
        features, paths = embed(model, tmp_path, boxes=ROWS)
        np.testing.assert_array_equal(features, embed(model, cells).features)
    assert [split_name(path) for path in paths] == [("a.png", box) for box in BOXES.values()]


def test_deep_regions_share_one_range(tmp_path):
    pixels = noise(0, (16, 32)) // np.repeat([1, 5], 16).astype("u1")
    tifffile.imwrite(tmp_path / "a.tif", (pixels / 255 * 4095).round().astype("u2"))
    model = load_model(SAMPLE_RUN, pixel_range="auto")
    expected = embed(model, np.hsplit(pixels, 2)).features
    np.testing.assert_array_equal(embed(model, tmp_path, tile=16).features, expected)


def test_stored_features_of_regions_follow_a_renamed_image(model, tmp_path, capsys):
    images = write_images(tmp_path / "images")
    table = tmp_path / "boxes.csv"
    table.write_text("\ufeffimage;x;y;width;height\na.png;8;5;24;20\na.png;40;25;40;25\n", "utf-8")
    flags = as_flags(model=SAMPLE_RUN, images=images, boxes=table, output=tmp_path / "f.npz")
    assert not embed_command(flags)
    assert "each for 2 regions" in capsys.readouterr().out
    expected = embed(model, images, boxes=ROWS)
    assert np.load(tmp_path / "f.npz")["paths"].tolist() == expected.paths == NAMES
    (images / "a.png").rename(images / "b.png")
    rows = [row | {"image": "b.png"} for row in (*ROWS, ROWS[0] | {"x": 9})]
    found = embed(load_model(tmp_path / "f.npz"), images, boxes=rows)
    np.testing.assert_array_equal(found.features, expected.features)


def test_a_region_is_outlined_within_its_image():
    image = np.full((300, 9000), 90, np.uint8)
    image[100:140, 5000:5040] = 200
    picture = np.asarray(open_within_image(Region(image, "", Box(5000, 100, 40, 40)), 512))
    assert picture.shape == (150, 512, 3)
    rows, columns = np.nonzero((picture == (255, 255, 0)).all(axis=2))
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (47, 72, 243, 268)
    assert picture[60, 256].tolist() == [200] * 3


HUGE = """
import json, resource, sys
from ulda_jax import embed, load_model
paths = embed(load_model(sys.argv[1]), sys.argv[2], tile=1024).paths
print(json.dumps([paths, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss]))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the unit of memory is Linux's")
def test_a_tiff_of_two_gigapixels_is_read_within_2_gb(tmp_path):
    stripes = np.arange(1024 * 1024) % 251
    blank, filled = (zlib.compress((x * stripes).astype("u1").tobytes(), 1) for x in (0, 1))
    tiles = (filled if n % 45 == 0 else blank for n in range(44 * 44))
    options = {"tile": (1024, 1024), "compression": "zlib", "dtype": "u1"}
    tifffile.imwrite(tmp_path / "a.tif", tiles, shape=(44 * 1024,) * 2, **options)
    command = [sys.executable, "-c", HUGE, SAMPLE_RUN, tmp_path]
    paths, peak = json.loads(subprocess.check_output(command, cwd=ROOT))
    assert paths == [f"a.tif#xywh={1024 * n},{1024 * n},1024,1024" for n in range(44)]
    assert peak * 1024 < 2e9
    with pytest.raises(UldaError, match="limit of 120,000,000 pixels; --tile"):
        shown(tmp_path / "a.tif")
