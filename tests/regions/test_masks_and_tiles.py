import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.regions.scenes import HEIGHT, NAMES, WIDTH, given, noise, write_images
from ulda_jax import UldaError, UldaWarning
from ulda_jax.regions import boxes_with_classes, class_map, counts_by_image, find_regions

pytestmark = pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")

LABELS = np.zeros((HEIGHT, WIDTH), "u2")
LABELS[5:25, 8:32], LABELS[25:, 40:] = 3, 700
LABELS[5:9, 8:12] = 0


def png(values):
    return lambda path: Image.fromarray(values).save(path)


def palette(path):
    image = Image.fromarray(LABELS.astype("u1"))
    image.putpalette([0] * 768)
    image.save(path)


MASKS = {
    "a_cp_masks.png": png(LABELS),
    "a_masks.tif": lambda path: tifffile.imwrite(path, LABELS.astype("u4") * 6_000_000),
    "a_seg.npy": lambda path: np.save(path, {"masks": LABELS, "diameter": np.float32(3)}),
    "aNuclei.tiff": lambda path: tifffile.imwrite(path, np.float32(LABELS / 700)),
    "a_Nuclei.npy": lambda path: np.save(path, LABELS),
    "a_colour.png": png(np.where(LABELS[..., None], [9, 200, 30], 0).astype("u1")),
    "a.png": png(LABELS > 0),
    "mask_a.png": palette,
    "a labels.tif": lambda path: tifffile.imwrite(path, np.int64([LABELS == 3, 2 * (LABELS > 3)])),
    "a_half.png": png(np.kron(LABELS, np.ones((2, 2), "u2"))),
}


@pytest.mark.parametrize("name", MASKS)
def test_each_object_of_a_mask_is_a_region(tmp_path, name):
    images = write_images(tmp_path / "images", "a.png", "a1.png")
    (tmp_path / "masks").mkdir()
    MASKS[name](tmp_path / "masks" / name)
    assert list(given(find_regions(images, masks=tmp_path / "masks"))) == NAMES


def test_masks_may_lie_among_the_images_and_keep_their_objects_numbers(tmp_path):
    write_images(tmp_path, "a.png", "a_2.png", "a_cp_output.png")
    png(LABELS)(tmp_path / "a_cp_masks.png"), png(0 * LABELS)(tmp_path / "a_2_cp_masks.png")
    regions = find_regions(tmp_path, masks=tmp_path)
    labels = dict.fromkeys(NAMES, "cell")
    assert counts_by_image(regions, labels) == {"a.png": {"cell": 2}, "a_2.png": {"cell": 0}}
    first, second = boxes_with_classes(regions, labels)["boxes.csv"]
    assert list(first.values()) == ["a.png", 3, 8, 5, 24, 20, "cell"]
    assert second["object"] == 700


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.png": png(LABELS[:, :30])}, "to be 30×50, but it is 80×50"),
        ({"a.jpg": png(LABELS > 0)}, "JPEG does not keep labels"),
        ({"a.png": lambda path: path.touch()}, "Cannot read the mask .*a.png"),
        ({"aNuclei.png": png(LABELS), "aCells.png": png(LABELS)}, "both aCells.png and aNuclei"),
        ({"a_seg.npy": lambda path: np.save(path, {"masks": print})}, "save it as PNG"),
        ({}, "names no image"),
    ],
)
def test_masks_that_cannot_be_used_get_a_message(tmp_path, files, message):
    (tmp_path / "masks").mkdir()
    for name, write in files.items():
        write(tmp_path / "masks" / name)
    with pytest.raises(UldaError, match=message):
        find_regions(write_images(tmp_path / "images"), masks=tmp_path / "masks")


def test_tiles_cover_an_image_and_a_broken_one_is_named(tmp_path):
    write_images(tmp_path, "a.png", "cut.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "cut.png").read_bytes()[:-2000])
    regions, covered = find_regions(tmp_path, tile=32), np.zeros((HEIGHT, WIDTH))
    for x, y, width, height in (entry.region.box for entry in regions.entries):
        covered[y : y + height, x : x + width] += 1
    assert (len(regions.entries), set(covered.ravel())) == (6, {1})
    assert "truncated" in regions.skipped["cut.png"]


@pytest.mark.parametrize(("ground", "grain"), [(238, 9), (2, 5), (128, 1)])
def test_blank_tiles_are_left_out_but_not_a_small_object_or_calm_water(ground, grain):
    image = ground + noise(0, (32, 128, 3)) % grain
    image[:, 32:64] = 90 + noise(1, (32, 32, 3)) % 5
    image[10:13, 70:73] = 60
    for _ in range(2):  # the second time, from the cache
        with pytest.warns(UldaWarning, match="2 of 4 tiles"):
            assert [e.region.box.x for e in find_regions([image], tile=32).entries] == [32, 64]


def test_deep_tiles_with_no_data_are_left_out(tmp_path):
    values = np.float32(noise(0, (16, 64)) / 1e4)
    values[:, :16], values[:, 16:40] = np.nan, -9999
    tifffile.imwrite(tmp_path / "a.tif", values, extratags=[(42113, "s", 0, "-9999")])
    assert [e.region.box.x for e in find_regions(tmp_path, tile=16).entries] == [32, 48]


@pytest.mark.parametrize(
    "options", [{"tile": 2}, {"tile": 9.5}, {"tile": 9, "masks": "."}, {"box_threshold": 0.5}]
)
def test_options_that_make_no_sense_are_refused(options):
    with pytest.raises(UldaError, match=next(iter(options))):
        find_regions([noise()], **options)


def test_the_map_tints_each_tile_by_its_class():
    image = 100 + noise(0, (64, 192, 3)) % 3
    regions = find_regions([image], tile=64)
    first, second, _ = (entry.name for entry in regions.entries)
    picture = np.asarray(class_map(regions, "0", {first: "grass", second: "maize"}, side=96))
    blue, orange, grey = picture[16, [16, 48, 80]].astype(int)
    assert (blue.argmax(), orange.argmax(), np.ptp(grey)) == (2, 0, 0)
    legend = {tuple(pixel) for pixel in picture[:, 96:].reshape(-1, 3).tolist()}
    assert {(31, 119, 180), (255, 127, 14)} <= legend
