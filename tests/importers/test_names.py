"""Any name that we write is read back, and other tools' spellings find the same image."""

import os
import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image

from tests.helpers import write_labels
from tests.importers import reading
from ulda_jax import UldaError, UldaWarning
from ulda_jax.record import actions
from ulda_jax.record.record import Record

NFC, NFD = (unicodedata.normalize(form, "été/café.png") for form in ("NFC", "NFD"))
AWKWARD = [
    *(
        "~a.png",
        "~/a.png",
        " a.png",
        "a.png",
        "A.png",
        "x\\a.png",
        "x/a.png",
        "a .png",
        " x /b.png",
    ),
    *("=1+1.png", "'=a.png", "-1.png", 'a"b,c;d.png', "a\nb.png", "c\rd.png", "\te.png", "猫.png"),
    *("#a.png", "%41.png", "path,label.png", '"q".png', 'a\n "b" ,c.png', "sep=;.png", NFD),
    os.fsdecode(b"caf\xe9.png"),
]


put = reading.put


def contents(labels, images):
    """Each labelled picture's label, by the number that its colour holds."""
    entries = reading.read_answers(labels, images).entries
    return {Image.open(entry.content).getpixel((0, 0))[0]: entry.label for entry in entries}


def round_trip(tmp_path, names):
    images = put(tmp_path / "images", names)
    labels = {image.name: str(number) for number, image in enumerate(images.entries)}
    with Record(images, tmp_path / "kept.csv").drafting("label") as draft:
        for name, label in labels.items():
            actions.label(draft, name, {"label": label}, False, False)
    shutil.copy(tmp_path / "kept.csv", tmp_path / "t.csv")  # with no history beside it
    assert len(labels) == len(names)
    assert reading.read_labels(tmp_path / "t.csv", images) == labels


def test_awkward_names_come_back(tmp_path):
    round_trip(tmp_path, AWKWARD)


@pytest.mark.parametrize("seed", range(5))
def test_random_names_come_back(tmp_path, seed):
    random, pieces = np.random.default_rng(seed), [*" \t\n\r\\'\",;=+-@~#%aAé猫\u00a0", "..", '""']
    names = {"".join(random.choice(pieces, random.integers(1, 6))) + ".png" for _ in range(200)}
    round_trip(tmp_path, sorted(name for name in names if not name.startswith(".")))


@pytest.mark.parametrize(("stored", "typed"), [(NFC, NFD), (NFD, NFC), (NFD, NFC.upper())])
@pytest.mark.parametrize("route", ["images", "beside", "absolute"])
def test_any_spelling_finds_its_file_by_every_route(tmp_path, stored, typed, route):
    images = put(tmp_path / "images", [stored])
    table = tmp_path / ("images/t.csv" if route == "beside" else "t.csv")
    write_labels(table, [(f"{tmp_path}/images/{typed}" if route == "absolute" else typed, "a")])
    assert contents(table, images if route == "images" else put("others", ["x.png"])) == {0: "a"}


@pytest.mark.parametrize(
    "typed",
    [
        "/data/upload/3/0a1b2c3d-my_cell_1.png",
        "/data/local-files/?d=study/day%201/my%20cell%20%281%29.png",
        "https://example.org/day%201/my%20cell%20(1).png?signature=x",
        "C:\\Users\\lab\\day 1\\my cell (1).png",
        "my cell (1).png",
        "my cell (1)",
    ],
)
def test_label_studios_export_and_paths_from_elsewhere(tmp_path, typed):
    images = put(tmp_path / "images", ["day 1/my cell (1).png", "day 1/other.png"])
    (tmp_path / "t.csv").write_text(
        '"annotation_id","annotator","choice","created_at","id","image","lead_time"\n'
        f'7,"1","dividing","2024-03-01T10:00:00Z",12,"{typed}",3.2\n'
    )
    with pytest.warns(UldaWarning, match="only in part"):
        assert contents(tmp_path / "t.csv", images) == {0: "dividing"}


def test_a_name_that_fits_two_images_is_refused(tmp_path):
    images = put(tmp_path / "images", ["a/1.png", "b/1.png"])
    with pytest.raises(UldaError, match="row 2: 1.png could be a/1.png or b/1.png"):
        contents(write_labels(tmp_path / "t.csv", [("1.png", "x")]), images)


def test_labels_that_look_the_same_are_one_class(tmp_path):
    images = put(tmp_path / "images", [f"{number}.png" for number in range(4)])
    spellings = ["thé vert", "the\u0301 vert", "thé\u00a0 vert", "\u200bthé vert "]
    table = write_labels(
        tmp_path / "t.csv", zip((x.name for x in images.entries), spellings, strict=True)
    )
    assert set(contents(table, images).values()) == {"thé vert"}
    shutil.copytree(tmp_path / "images", tmp_path / "folders" / spellings[1])
    assert set(contents(tmp_path / "folders", images).values()) == {"thé vert"}
