"""The classes of boxes as labels, and regions' names in tables."""

import json
from pathlib import Path

import pytest

from tests.importers.reading import put, read_labels, table
from ulda_jax import UldaError, UldaWarning
from ulda_jax.importers.metadata import read_metadata
from ulda_jax.importers.names import ImageIndex
from ulda_jax.record import actions
from ulda_jax.record.record import Record
from ulda_jax.regions import find_regions

BOXES = [("a", 0, 0, 10, 20, "fox"), ("a", 20, 10, 20, 10, "owl"), ("b", 10, 10, 10, 10, "fox")]
NAMES = [f"day/{image}.png#xywh={x},{y},{w},{h}" for image, x, y, w, h, _ in BOXES]
EXPECTED = dict(zip(NAMES, ["fox", "owl", "fox"], strict=True))
CLASSES = ["fox", "owl"]


@pytest.fixture
def images():
    return put("photos", ["day/a.png", "day/b.png"], (40, 40))


@pytest.fixture
def regions(images):
    return find_regions(images, boxes=coco())


def coco(boxes=BOXES):
    document = {
        "images": [{"id": name, "file_name": f"{name}.png"} for name in "ab"],
        "categories": [{"id": at, "name": name} for at, name in enumerate(CLASSES)],
        "annotations": [
            {"image_id": image, "bbox": box, "category_id": CLASSES.index(name)}
            for image, *box, name in boxes
        ],
    }
    return table(json.dumps(document), "coco.json")


def megadetector():
    found = {"a": [], "b": []}
    scored = [(0.9, BOXES), (0.5, [(*BOXES[0][:5], "owl")]), (0.01, [("b", 0, 0, 4, 4, "owl")])]
    for score, boxes in scored:
        for image, *box, name in boxes:
            found[image].append({"category": name, "conf": score, "bbox": [x / 40 for x in box]})
    listed = [{"file": f"day/{name}.png", "detections": some} for name, some in found.items()]
    document = {"images": listed, "detection_categories": {name: name for name in CLASSES}}
    return table(json.dumps(document), "md.json")


def yolo():
    Path("yolo").mkdir()
    table("fox / owl", "yolo/classes.txt")
    for image, x, y, w, h, name in BOXES:
        with Path(f"yolo/{image}.txt").open("a") as file:
            shares = (value / 40 for value in (x + w / 2, y + h / 2, w, h))
            print(CLASSES.index(name), *shares, file=file)
    return "yolo"


def voc():
    Path("voc").mkdir()
    for image in "ab":
        objects = "".join(
            f"<object><name>{name}</name><bndbox><xmin>{x + 1}</xmin><ymin>{y + 1}</ymin>"
            f"<xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
            for its, x, y, w, h, name in BOXES
            if its == image
        )
        table(f"<annotation>{objects}</annotation>", f"voc/{image}.xml")
    return "voc"


def rows():
    lines = (f"{image}.png,{x},{y},{w},{h},{name}" for image, x, y, w, h, name in BOXES)
    return table(" / ".join(["image,x,y,width,height,class", *lines]), "boxes.csv")


@pytest.mark.parametrize("write", [coco, megadetector, yolo, voc, rows])
def test_the_classes_of_boxes_label_regions_and_no_whole_images(images, regions, write):
    assert read_labels(None, regions) == {}
    path = write()
    assert read_labels(path, regions) == EXPECTED
    with pytest.raises(UldaError, match=f"{path} has the classes of boxes.*--boxes"):
        read_labels(path, images)


def test_a_box_drawn_apart_labels_the_region_that_it_mostly_covers(regions):
    drawn = [("a", 1, 1, 10, 20, "fox"), ("a", 20, 10, 19, 9, "owl"), ("b", 16, 16, 10, 10, "owl")]
    with pytest.warns(UldaWarning, match="1 of 3 labelled images, such as day/b.png#xywh=16,16"):
        assert read_labels(coco(drawn), regions) == {NAMES[0]: "fox", NAMES[1]: "owl"}


def test_a_detectors_table_labels_only_the_boxes_that_were_kept(regions):
    lines = ["a.png,0,0,10,20,owl,0.3", "a.png,0,0,10,20,fox,0.9", "b.png,0,0,4,4,owl,0.1"]
    text = " / ".join(["image,x,y,w,h,class,score", *lines, "b.png,,,,,,", "c.png,1,1,2,2,fox,0.1"])
    assert read_labels(table(text), regions) == {NAMES[0]: "fox"}


def test_a_point_that_may_mark_thousands_is_refused(regions):
    with pytest.raises(UldaError, match="the point in 1.200 may mark thousands"):
        read_labels(table("image;x;y;w;h;class / a.png;1.200;0,5;10;20;fox"), regions)
    text = "image;x;y;w;h;class / b.png;10.000;10.000;10.000;10.000;fox"
    assert read_labels(table(text), regions) == {NAMES[2]: "fox"}


def test_a_table_of_boxes_is_never_written_to(regions):
    before = Path(rows()).read_bytes()
    with pytest.raises(UldaError, match="cannot be saved in boxes.csv"):
        Record(regions, "boxes.csv").drafting("label").__enter__()
    with Record(regions, ["boxes.csv", "kept.csv"]).drafting("label") as draft:
        actions.label(draft, NAMES[2], {"label": "hen"}, False, False)
    assert Path("boxes.csv").read_bytes() == before
    for labels in ("kept.csv", ["boxes.csv", "kept.csv"]):
        assert read_labels(labels, regions) == EXPECTED | {NAMES[2]: "hen"}


@pytest.mark.filterwarnings("ignore:.*only in part")
@pytest.mark.parametrize("path", ["day/a.png", "a.png", "photos/day/a.png", "D:\\x\\Day\\a.png"])
def test_a_regions_name_serves_wherever_a_path_does(images, regions, path):
    name = f"{path}#xywh=20,10,20,10"
    for text in (f'image,object,label / day/a.png,"{name}",owl', f"file;class / {name};owl"):
        assert read_labels(table(text), regions) == {NAMES[1]: "owl"}
    with pytest.raises(UldaError, match="is a part of an image. Give --boxes"):
        read_labels("t.csv", images)


def test_an_images_name_serves_only_for_its_one_region(regions):
    assert read_labels({"day/b.png": "fox"}, regions) == {NAMES[2]: "fox"}
    with pytest.raises(UldaError, match="day/a.png has 2 regions"):
        read_labels({"day/a.png": "fox"}, regions)


@pytest.mark.parametrize("with_paths", [True, False])
def test_corrected_predictions_of_regions(regions, with_paths):
    lines = [["path", "label,confidence,note,origin,image,x,y,width,height,box_class"]] + [
        [f'"{name}"', f"{label},0.9,,model: fox,day/{image}.png,{x},{y},{w},{h},hen"]
        for name, (image, x, y, w, h, label) in zip(NAMES, BOXES, strict=True)
    ]
    text = " / ".join(",".join(line if with_paths else line[1:]) for line in lines)
    with pytest.warns(UldaWarning, match="only the 1 that"):
        assert read_labels(table(text), regions) == {NAMES[1]: "owl"}


def test_an_images_metadata_holds_for_all_its_regions(regions):
    index = ImageIndex(regions.entries)
    text = f'path,site,size / day/a.png,north, / "{NAMES[1]}",,big / b.png,south,small'
    assert read_metadata(Path(table(text)), index) == {
        NAMES[0]: {"site": "north", "size": ""},
        NAMES[1]: {"site": "north", "size": "big"},
        NAMES[2]: {"site": "south", "size": "small"},
    }
    assert read_metadata(Path(rows()), index) == {x: {"class": y} for x, y in EXPECTED.items()}
