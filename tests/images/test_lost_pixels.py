"""Files whose picture a careless reading loses. The oracle is the picture that was put in."""

import json
import shutil

import numpy as np
import pytest

from tests.helpers import SAMPLE_RUN, SAMPLES
from tests.images.pictures import COLOUR, GREY, HOW, close
from tests.images.test_depth import range_of, save
from ulda_jax import Classifier, UldaWarning, data, embed, fit_classifier, load_model
from ulda_jax.images.preprocessing import Preprocessing

pytestmark = pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")

Y, X = np.indices((64, 64))
RAMP = np.arange(65536, dtype="u2")
FOCUS = np.array([0, 0.3, 1, 0.5, 0])[:, None, None]


def blocks(seed):
    return np.kron(np.random.default_rng(seed).integers(0, 256, (8, 8)), np.ones((8, 8), int))


def likeness(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


@pytest.mark.parametrize(
    "table",
    [[RAMP] * 3, [0 * RAMP, RAMP, 0 * RAMP], [RAMP.clip(0, 4095) * 16, RAMP // 256, ~RAMP]],
    ids=["grey", "green", "mixed"],
)
def test_a_deep_image_looks_as_it_does_without_its_lookup_table(tmp_path, table):
    values = (GREY / 255 * 4095).round().astype("u2")
    save(tmp_path, [values], photometric="palette", colormap=np.array(table))
    np.testing.assert_array_equal(data.load(tmp_path, image_size=32).images[0, ..., 1], GREY)


def test_a_deep_map_keeps_the_colours_of_its_classes(tmp_path):
    table = np.zeros((3, 65536), "u2")
    table[:, :4] = 257 * (colours := np.array([[255, 0, 0, 9], [0, 255, 0, 9], [0, 0, 255, 9]]))
    save(tmp_path, [(GREY // 64).astype("u2")], photometric="palette", colormap=table)
    assert close(tmp_path / "00.tif", colours.T[GREY // 64], pixel_range="auto")


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "metadata": {"axes": "ZYX"}},
        {"imagej": True, "truncate": True, "metadata": {"axes": "ZYX"}},
        {"ome": True, "metadata": {"axes": "ZYX"}},
        {"metadata": {"axes": "ZYX"}},
        {"volumetric": True, "tile": (16, 16)},
    ],
    ids=["imagej", "truncated", "ome", "shaped", "volume"],
)
def test_a_stack_along_z_is_projected(tmp_path, options, dtype, recwarn):
    save(tmp_path, [(FOCUS * GREY).astype(dtype)], **options)
    (image,), _ = data.load(tmp_path, image_size=32, channels=1, pixel_range=(0, 255))
    np.testing.assert_array_equal(image[..., 0], GREY)
    assert not recwarn.list
    assert close(tmp_path / "00.tif", GREY * 0.5, 0.5, bands=(4,), pixel_range=(0, 255))


def test_a_dark_specimen_in_a_bright_field_is_projected_too(tmp_path):
    save(tmp_path, [(255 - FOCUS * GREY).astype("u1")], imagej=True, metadata={"axes": "ZYX"})
    assert close(tmp_path / "00.tif", 255 - GREY, pixel_range="auto")


@pytest.mark.parametrize("axes", ["TZCYX", "TCZYX", "ZTCYX", "TZYXS"])
def test_each_channel_of_the_first_time_is_projected(tmp_path, axes):
    first = (FOCUS[..., None] * COLOUR).astype("u1")
    stack, own = np.stack([first, 0 * first + 255]), "TZYXS" if "S" in axes else "TZYXC"
    options = {"ome": True, "photometric": "rgb" if "S" in axes else "minisblack"}
    save(tmp_path, [stack.transpose([*map(own.index, axes)])], metadata={"axes": axes}, **options)
    assert close(tmp_path / "00.tif", COLOUR, pixel_range="auto")
    assert close(tmp_path / "00.tif", COLOUR[..., 1], pixel_range="auto", bands=(2,))


def test_what_was_stored_on_first_slices_stays_on_them(tmp_path):
    stack = np.stack([GREY // 2, GREY])
    save(tmp_path / "stack", [stack], imagej=True, metadata={"axes": "ZYX"})
    save(tmp_path / "slices", stack)
    stored = Classifier.load(SAMPLES / "classifier_v3.ulda").model
    anew = stored.with_preprocessing(Preprocessing.for_new_work)
    slices = embed(stored, tmp_path / "slices").features
    for model, expected in zip((stored, anew), slices, strict=True):  # which share a cache
        np.testing.assert_array_equal(embed(model, tmp_path / "stack").features[0], expected)
    assert Preprocessing.from_record(HOW.to_record()) == HOW


@pytest.mark.parametrize(("pixel_range", "first_slice"), [("auto", False), ([0, 900], True)])
def test_an_earlier_run_projects_unless_it_stored_a_range(tmp_path, pixel_range, first_slice):
    record = shutil.copytree(SAMPLE_RUN, tmp_path / "run") / "run.json"
    content = json.loads((SAMPLES / "run_v3_halfway/run.json").read_text())
    first = json.loads(record.read_text())
    how = load_model(SAMPLE_RUN).preprocessing
    content |= {"config": first["config"], "backbone": first["backbone"]}
    content["preprocessing"] = {"size": how.size, "channels": 1, "pixel_range": pixel_range}
    record.write_text(json.dumps(content))
    assert load_model(record.parent).preprocessing.first_slice == first_slice


@pytest.mark.parametrize(
    ("options", "gain"),
    [
        ({"imagej": True, "metadata": {"axes": "CYX"}}, 10),
        ({"imagej": True, "metadata": {"axes": "CYX"}}, 200),
        ({"photometric": "minisblack", "planarconfig": "separate"}, 10),
        ({"photometric": "rgb"}, 200),
    ],
)
def test_a_dim_channel_has_a_range_of_its_own(tmp_path, options, gain):
    images = [100 + np.stack([gain * blocks(0), blocks(n) // n, gain * blocks(9)]) for n in (1, 2)]
    save(tmp_path, np.array(images, "u2"), **options)
    with pytest.warns(UldaWarning, match="the channels run from black to white"):
        strong, weak = data.load(tmp_path, image_size=64).images[..., 1].astype(float)
    assert likeness(strong, blocks(1)) > 0.999
    assert np.ptp(strong) > 60
    assert np.ptp(weak) == pytest.approx(np.ptp(strong) / 2, rel=0.1)
    again = data.load(tmp_path, image_size=64, pixel_range=",".join(map(str, range_of(tmp_path))))
    np.testing.assert_array_equal(again.images[0, ..., 1], strong)


def test_a_photograph_keeps_its_colours(tmp_path):
    sunset = COLOUR // np.array([1, 2, 12], "u1")
    save(tmp_path, [sunset * np.uint16(257)], photometric="rgb")
    np.testing.assert_array_equal(data.load(tmp_path, image_size=32).images[0], sunset)


def spot(x, y, sigma):
    return np.exp(-((X - x) ** 2 + (Y - y) ** 2) / (2 * sigma**2))


@pytest.mark.parametrize("stars", [[(50_000, 2)], [(3e6, 1.2)], [(9000, 3)], [(5e4, 2), (4e3, 2)]])
@pytest.mark.parametrize(
    "faint", [0.3 * blocks(1), 70 * spot(40, 40, 9), 70 * spot(40, 40, 3)], ids=range(3)
)
def test_stars_do_not_erase_what_is_faint(tmp_path, stars, faint):
    light = sum(peak * spot(8 + 40 * n, 8, sigma) for n, (peak, sigma) in enumerate(stars))
    noise = np.random.default_rng(0).normal(0, 2, (6, 64, 64))
    save(tmp_path, (1000 + faint + light + noise).astype("f4"))
    seen = data.load(tmp_path, image_size=64, channels=1).images[0, 24:, :, 0]
    assert np.ptp(seen) > 100
    assert likeness(seen, faint[24:]) > 0.9


@pytest.mark.parametrize("radius", [3, 9])
def test_cells_on_a_dim_uneven_ground_are_no_stars(tmp_path, radius):
    cells = sum(3000 * (np.hypot(X - x, Y - 30) < radius) for x in (10, 32, 54))
    ground = np.random.default_rng(0).normal(100 + X / 2 + 30 * spot(32, 32, 40), 2, (2, 64, 64))
    save(tmp_path, (ground + cells).astype("u2"))
    assert range_of(tmp_path) == (0, 4095)


@pytest.mark.parametrize(
    ("fitted_on", "gain", "offset"), [(16, 257, 0), (16, 64, 0), (257, 1, 0), (16, 16, 30_000)]
)
def test_an_image_that_the_range_leaves_blank_gets_no_label(
    model, tmp_path, fitted_on, gain, offset
):
    pictures = np.array([blocks(n) for n in range(3)])
    known = save(tmp_path / "known", (pictures * fitted_on).astype("u2"))
    classifier = fit_classifier(model, {f"0{n}.tif": f"kind{n}" for n in range(3)}, known)
    dim, empty = pictures[0] * fitted_on // 20, np.random.default_rng(0).integers(9, 19, (64, 64))
    new = save(tmp_path / "new", np.array([*(pictures * gain + offset), dim, empty], "u2"))
    rows = classifier.predict(new)
    assert [bool(row.label) for row in rows] == [False] * 3 + [True] * 2
    assert all("blank in the range 0 to" in row.note for row in rows[:3])
