"""The same two boxes, spelt as each format's specification has it."""

import json
import shutil
from xml.etree import ElementTree

import pandas as pd
import pytest
from PIL import Image

from tests.regions.scenes import BOXES, NAMES, given, noise, write_images
from ulda_jax import UldaError, UldaWarning
from ulda_jax.regions import boxes_with_classes, counts_by_image, find_regions

pytestmark = pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text), "utf-8")
    return path


def coco(folder, name="a.png", size=(80, 50), boxes=BOXES, **more):
    images = [{"id": 7, "file_name": name, "width": size[0], "height": size[1]}]
    document = {
        "images": [*images, {"id": 8, "file_name": "empty.png"}],
        "categories": [{"id": 3 * n + 1, "name": label} for n, label in enumerate(boxes)],
        "annotations": [
            {"id": n, "image_id": 7, "category_id": 3 * n + 1, "bbox": box, **more}
            for n, box in enumerate(boxes.values())
        ],
    }
    return write(folder / "coco.json", document)


def megadetector(folder, info=None, files=("a.png",)):
    detections = [
        {"category": "1", "conf": 0.9, "bbox": [0.1, 0.1, 0.3, 0.4]},
        {"category": "2", "conf": 0.5, "bbox": [0.5, 0.5, 0.5, 0.5]},
        {"category": "1", "conf": 0.1, "bbox": [0, 0, 0.5, 0.5]},
        {"category": "9", "conf": 0.9, "bbox": [0, 0, 0.2, 0.2]},
    ]
    images = [{"file": name, "detections": detections[n:]} for n, name in enumerate(files)]
    document = {
        "info": info or {},
        "detection_categories": {"1": "cell", "2": "dust"},
        "images": [*images, {"file": "empty.png", "detections": [], "failure": None}],
    }
    return write(folder / "md.json", document)


def voc(folder):
    def box(*ends):
        pairs = zip(("xmin", "ymin", "xmax", "ymax"), ends, strict=True)
        return f"<bndbox>{''.join(f'<{tag}>{x}</{tag}>' for tag, x in pairs)}</bndbox>"

    write(folder / "Annotations/empty.xml", "<annotation/>")
    write(
        folder / "Annotations/a.xml",
        "<annotation><filename>before renaming.jpg</filename>"
        "<size><width>80</width><height>50</height></size>"
        f"<object><part><name>head</name>{box(1, 1, 5, 5)}</part><name>cell</name>"
        f"{box(9, 6, 32, 25)}</object>"
        f"<object><name>dust</name>{box(41, 26, 80.0, 50)}</object></annotation>",
    )
    return folder


def yolo(folder, lines="0 0.25 0.3 0.3 0.4\r\n\r\n1 0.75 0.75 0.5 0.5\r\n", settings=""):
    write(folder / "data.yaml", f"names:\n  0: cell\n  1: dust\n{settings}")
    write(folder / "labels/README.txt", "Drawn in spring.")
    return write(folder / "labels/a.txt", lines).parent


def rows(headings, *values):
    return [dict(zip(headings.split(","), row, strict=True)) for row in values]


FORMATS = {
    "coco": coco,
    "coco of a larger copy": lambda folder: coco(
        folder,
        "C:\\raw\\A.PNG",
        (160, 100),
        {k: [2 * x + 0.3 for x in v] for k, v in BOXES.items()},
    ),
    "megadetector": megadetector,
    "voc": voc,
    "yolo": yolo,
    "yolo with scores": lambda f: yolo(f, "0 0.25 0.3 0.3 0.4 0.9\n1 0.75 0.75 0.5 0.5 0.3"),
    "yolo outlines": lambda f: yolo(f, "0 .1 .1 .4 .2 .2 .5\n1 .5 .5 1 .5 1 1 .5 1"),
    "yolo poses": lambda f: yolo(
        f, "0 .25 .3 .3 .4 .2 .2 2\n1 .75 .75 .5 .5 0 0 0", "kpt_shape: [1, 3]"
    ),
    "table": lambda _: rows(
        "image,x,y,width,height,label", *(("a.png", *b, k) for k, b in BOXES.items())
    ),
    "table of corners": lambda _: pd.DataFrame(
        rows(
            "filename,width,height,class,xmin,ymin,xmax,ymax",
            ("a.png", 80, 50, "dust", 40, 25, 80, 50),
            ("a.png", 80, 50, "cell", 8, 5, 32, 25),
            ("empty.png", 80, 50, *[None] * 5),
        )
    ),
    "table of shares": lambda _: rows(
        "File Name,X1,Y1,X2,Y2,Species",
        ("a", "0,1", "0,1", "0,4", "0,5", "cell"),
        ("a", "0,5", "0,5", "1", "1", "dust"),
    ),
}


@pytest.fixture
def images(tmp_path):
    return write_images(tmp_path / "images")


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_gives_the_same_regions_and_takes_classes_back(images, tmp_path, kind):
    regions = find_regions(images, boxes=FORMATS[kind](tmp_path / "in"))
    assert list(given(regions).items()) == list(zip(NAMES, BOXES, strict=True))
    assert [(e.region.image, e.region.box) for e in regions.entries] == [
        ("a.png", box) for box in BOXES.values()
    ]
    labels = {NAMES[0]: "<Käfer & co>"}
    assert counts_by_image(regions, labels) == {
        "a.png": {"": 1, "<Käfer & co>": 1},
        "empty.png": {"": 0, "<Käfer & co>": 0},
    }
    files = boxes_with_classes(regions, labels)
    if (again := files.get("boxes.csv")) is None:
        paths = [write(tmp_path / "out" / name, text) for name, text in files.items()]
        again = paths[0] if paths[0].suffix == ".json" else tmp_path / "out"
    if kind == "yolo poses":
        (again / "classes.txt").unlink()
        write(again / "data.yaml", "names: [cell, dust, <Käfer & co>]\nkpt_shape: [1, 3]")
    assert given(find_regions(images, boxes=again)) == labels | {NAMES[1]: "dust"}


def test_what_else_a_file_holds_is_kept(images, tmp_path):
    labels = dict.fromkeys(NAMES, "dust")
    regions = find_regions(images, boxes=(path := coco(tmp_path, area=5)))
    before = json.loads(path.read_text())
    before["annotations"][0]["category_id"] = 4
    assert json.loads(boxes_with_classes(regions, labels)["coco.json"]) == before

    regions = find_regions(images, boxes=(path := megadetector(tmp_path)))
    before = json.loads(path.read_text()) | {"classification_categories": {"0": "dust"}}
    for one, sure in zip(before["images"][0]["detections"], (0.75, 1), strict=False):
        one["classifications"] = [["0", sure]]
    assert json.loads(boxes_with_classes(regions, labels, {NAMES[0]: 0.75})["md.json"]) == before

    text = boxes_with_classes(find_regions(images, boxes=voc(tmp_path)), labels)[
        "Annotations/a.xml"
    ]
    assert [x.text for x in ElementTree.fromstring(text).iter("name")] == ["head", "dust", "dust"]


@pytest.mark.parametrize(
    ("info", "asked", "scores"),
    [
        ({"detector": "md_v5a.0.0.pt"}, None, [0.9, 0.5]),
        ({"detector": "md_v4.1.0.pb"}, None, [0.9]),
        ({"detector_metadata": {"typical_detection_threshold": 0.6}}, None, [0.9]),
        ({"detector_metadata": {"typical_detection_threshold": 0.6}}, 0.5, [0.9, 0.5]),
        ({}, 0, [0.1, 0.9, 0.5]),
    ],
)
def test_a_detectors_boxes_are_cut_at_a_threshold(images, tmp_path, info, asked, scores):
    regions = find_regions(images, boxes=megadetector(tmp_path, info), box_threshold=asked)
    assert [entry.region.score for entry in regions.entries] == scores


def test_an_image_that_was_not_searched_has_no_count(tmp_path):
    images = write_images(tmp_path / "images", "a.png", "empty.png", "failed.png", "new.png")
    document = json.loads(megadetector(tmp_path).read_text())
    document["images"] += [{"file": "failed.png", "failure": "No access", "detections": None}]
    document["images"] += [{"file": "gone.png", "detections": []}]
    with pytest.warns(UldaWarning) as caught:
        regions = find_regions(images, boxes=write(tmp_path / "md.json", document))
    said = " ".join(str(warning.message) for warning in caught)
    assert all(word in said for word in ("new.png", "gone.png", "a score under 0.2"))
    assert list(counts_by_image(regions, {})) == ["a.png", "empty.png"]
    assert regions.skipped == {"failed.png": "the detector failed on it: No access"}


def test_cameras_that_number_their_images_alike_are_kept_apart(tmp_path):
    images = write_images(tmp_path / "study", "north/a.png", "south/a.png")
    boxes = megadetector(tmp_path, files=["D:\\study\\north\\a.png", "D:\\study\\south\\a.png"])
    both = [f"north/{NAMES[0]}", f"north/{NAMES[1]}", f"south/{NAMES[1]}"]
    regions = find_regions(images, boxes=boxes)
    assert [(e.name, e.label) for e in regions.entries] == [(x, x[:5]) for x in both]
    assert list(given(find_regions(images / "south", boxes=boxes))) == NAMES[1:]
    with pytest.raises(UldaError, match="both .*north.* and .*south.* fit a.png"):
        find_regions(shutil.copytree(images / "south", tmp_path / "copy"), boxes=boxes)
    with pytest.raises(UldaError, match="a.png could be north/a.png or south/a.png"):
        find_regions(images, boxes=coco(tmp_path))


def test_one_archive_may_hold_the_images_and_their_boxes(tmp_path):
    write_images(voc(tmp_path / "set") / "JPEGImages")
    archive = shutil.make_archive(tmp_path / "set", "zip", tmp_path, "set")
    names = list(given(find_regions(archive, boxes=archive)))
    assert names == [f"set/JPEGImages/{name}" for name in NAMES]


@pytest.mark.parametrize(
    ("size", "box"),
    [((50, 80), (25, 8, 20, 24)), ((80, 50), BOXES["cell"])],
    ids=["shown", "stored"],
)
def test_the_stated_size_tells_whether_boxes_are_of_the_upright_image(tmp_path, size, box):
    (exif := Image.Exif())[274] = 6
    Image.fromarray(noise()).save(tmp_path / "a.png", exif=exif)
    regions = find_regions(tmp_path, boxes=coco(tmp_path, size=size, boxes={"cell": box}))
    assert list(given(regions)) == ["a.png#xywh=25,8,20,24"]


def test_boxes_are_cut_to_the_image_and_counted_once(images, tmp_path):
    boxes = {"a": (-5, 40, 20, 30), "b": (0, 40, 15, 10), "c": (90, 0, 5, 5), "d": (5, 5, 0, 9)}
    with pytest.warns(UldaWarning, match="Left out 2 of the boxes.*no pixel"):
        regions = find_regions(images, boxes=coco(tmp_path, boxes=boxes))
    assert given(regions) == {"a.png#xywh=0,40,15,10": "a"}


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        (lambda f: f / "none.json", "does not exist"),
        (lambda f: write(f / "a.json", "{"), "a.json is not valid JSON"),
        (lambda f: write(f / "a.json", "[" * 10**5), "not valid JSON"),
        (lambda f: write(f / "a.json", [{"image_id": 1}]), "neither COCO"),
        (lambda f: write(f / "a.json", {"annotations": []}), "'images' is missing"),
        (lambda f: coco(f).parent, "Did you mean .*coco.json"),
        (lambda f: coco(f, boxes={"a": [1, 2, 3]}), "3 numbers"),
        (lambda f: coco(f, boxes={"a": [1, 2, 3, float("nan")]}), "nan is no number"),
        (lambda f: coco(f, size=(60, 60)), "to be 60×60, but it is 80×50"),
        (lambda f: coco(f, iscrowd=1), "No regions are left"),
        (lambda f: write(f / "a.xml", "<annotation><object>").parent, "a.xml is not valid Pascal"),
        (lambda f: yolo(f, "0 20 15 24 20"), "not in shares"),
        (lambda f: yolo(f, "0 0.5 0.5"), "a.txt is not valid YOLO: line 1"),
        (lambda f: rows("image,x,y", ("a.png", 1, 2)), "needs the columns.*It has image, x, y"),
        (lambda f: rows("image,x,y,w,h", ("a.png", 1, 2, "", 4)), "Box 1 of.*cell is empty"),
        (lambda f: rows("image,x,y,w,h", ("a.png", "1,024", 2, 3, 4)), "may mark thousands"),
        (lambda f: rows("image,x,y,w,h", ("b.png", 1, 2, 3, 4)), "names no image.*It has b.png"),
    ],
)
def test_boxes_that_cannot_be_used_get_a_message(images, tmp_path, boxes, message):
    with pytest.raises(UldaError, match=message):
        find_regions(images, boxes=boxes(tmp_path / "in"))
