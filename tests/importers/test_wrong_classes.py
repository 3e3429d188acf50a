"""What looks like a class and is none, and what looks like one class and is several."""

from pathlib import Path

import openpyxl
import pandas as pd
import pytest

from tests.importers.reading import put, read_labels, table
from ulda_jax import UldaError
from ulda_jax.importers.metadata import read_metadata
from ulda_jax.importers.names import ImageIndex
from ulda_jax.record import actions
from ulda_jax.record.record import Record

pytestmark = pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")


@pytest.fixture
def images():
    return put("photos", [f"{number}.png" for number in range(10)])


def rows(heading, cells):
    return table(f"path,{heading}" + "".join(f" / {n}.png,{x}" for n, x in enumerate(cells)))


def workbook(*lines):
    book = openpyxl.Workbook()
    for line in lines:
        book.active.append(line)
    book.save("t.xlsx")
    return "t.xlsx"


def in_each_form(labels):
    names = [f"{number}.png" for number in range(len(labels))]
    yield dict(zip(names, labels, strict=True))
    yield pd.DataFrame({"path": names, "label": labels})
    yield workbook(["path", "label"], *zip(names, labels, strict=True))


def values(labels, images, **options):
    return list(read_labels(labels, images, **options).values())


def label_last(images, cells):
    with Record(images, "t.csv").drafting("label") as draft:
        actions.label(draft, "9.png", cells, False, False)


@pytest.mark.parametrize(
    "blank", ["unlabeled", "Unlabelled", "NO_LABEL", "not labelled", -1, "-1.0"]
)
def test_a_word_for_no_label_is_no_class(images, blank):
    labels = ["fox", blank, "unknown"]
    for source in (*in_each_form(labels), rows("label", labels)):
        assert values(source, images) == ["fox", "unknown"]
    label_last(images, {"label": "owl"})
    assert values("t.csv", images) == ["fox", "unknown", "owl"]


def test_minus_one_among_numbers_is_asked_about_unless_it_is_text(images):
    quoted = table('"path","label" / "0.png","0" / "1.png","-1"', "quoted.csv")
    for source in (*in_each_form([0, 1, 2, -1]), rows("label", [0.0, 1.0, -1.0, ""]), quoted):
        with pytest.raises(UldaError, match="is -1 a class, or not labelled yet"):
            values(source, images)
    for source in in_each_form([0, 1, "-1"]):
        assert values(source, images) == ["0", "1", "-1"]
    for cell in ('"-1"', '="-1"'):
        assert values(rows("label", [0, 1, cell]), images) == ["0", "1", "-1"]


@pytest.mark.parametrize("labels", [["-1", "1"], ["-2", "-1", "0"], ["-1", "0", "+1"]])
def test_minus_one_among_signed_numbers_is_a_class(images, labels):
    assert values(rows("label", labels), images) == labels


@pytest.mark.parametrize("label", ["-1", "unlabeled"])
def test_a_class_that_we_wrote_stays_one_without_its_history(images, label):
    rows("label", ["fox"])
    label_last(images, {"label": label})
    assert values(Path("t.csv").rename("copy.csv"), images) == ["fox", label]


def test_a_label_is_taken_back_by_typing_unlabeled_over_it(images):
    rows("label", ["fox"])
    label_last(images, {"label": "owl"})
    Path("t.csv").write_text(Path("t.csv").read_text().replace(",owl,", ",unlabeled,"))
    assert values("t.csv", images) == ["fox"]


@pytest.mark.parametrize("blank", ["-1", "-1.0", "unlabeled"])
def test_in_a_tags_column_they_are_no_answer(images, blank):
    found = values(rows("a,b", [f"1,{blank}", f"0,{blank}", f"{blank},1"]), images)
    assert found == [{"a": True}, {"a": False}, {"b": True}]


def test_tags_of_one_and_minus_one_are_yes_and_no_and_stay_so(images):
    expected = [{"a": True, "b": False}, {"a": False, "b": False}]
    assert values(rows("a,b", ["1,-1", "-1,-1"]), images) == expected
    label_last(images, {"tag:a": "no"})
    assert values("t.csv", images) == [*expected, {"a": False}]


@pytest.mark.parametrize("separator", [" ", ";", "|", ", ", " + ", "/", " and "])
@pytest.mark.parametrize("heading", ["labels", "label"])
def test_several_labels_in_a_cell_are_tags(images, separator, heading):
    lists = [["a"], ["b"], ["a", "b"], [], ["b", "c", "a"], ["b", "a"]]
    expected = [{tag: tag in some for tag in "abc"} for some in lists if some]
    assert values(rows(heading, [f'"{separator.join(x)}"' for x in lists]), images) == expected
    label_last(images, {"tag:c": "yes"})
    assert values("t.csv", images) == [*expected, {"c": True}]


@pytest.mark.parametrize(
    "cells", [["fox", "owl", "fox owl"], ["fox", "fox;owl"], ["0", "2", "0 2"]]
)
def test_what_could_be_one_label_or_several_is_asked_about(images, cells):
    with pytest.raises(UldaError, match=f"is '{cells[-1]}' several labels.*tags"):
        values(rows("label", cells), images)
    assert all(len(tags) == 2 for tags in values(rows("labels", cells), images))


@pytest.mark.parametrize("heading", ["label", "labels"])
@pytest.mark.parametrize(
    "cells",
    [
        ["fox", "red fox", "fox squirrel", "red deer"],
        ["Sparrow, House", "Sparrow, Tree"],
        ["Aves;Strix", "Aves;Parus"],
        ["CD4+", "CD4", "AA/AA", "AA"],
        ["fox", "owl", "fox_owl"],
    ],
)
def test_a_class_may_have_several_words(images, heading, cells):
    assert values(rows(heading, [f'"{cell}"' for cell in cells]), images) == cells


@pytest.mark.parametrize("numbers", [[1, 2, 3, 4, 5, 6], [1, 2, 3, 1, 2, 3], [9, 4, 7, 1, 3, 2]])
def test_a_label_that_numbers_objects_gives_way_to_their_class(images, numbers):
    classes = ["a", "b"] * 3
    cells = [f"{number},30,{name}" for number, name in zip(numbers, classes, strict=True)]
    for heading in ("label,day,class", "label,area,verdict"):
        with pytest.raises(UldaError, match="may number its objects.*--label_column"):
            values(rows(heading, cells), images)
    assert values("t.csv", images, label_column="verdict") == classes
    assert values(rows("label,area,class", cells), images) == classes
    label_last(images, {"label": "c"})
    assert values(Path("t.csv").rename("copy.csv"), images) == [*classes, "c"]


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("label", ["1", "2", "3", "4"]),
        ("label,class", ["1,fox", "2,owl", "3,hen"]),
        ("label,category", ["1,bird", "1,bird", "2,bird", "3,fish"]),
    ],
)
def test_classes_may_still_be_numbers(images, heading, cells):
    assert values(rows(heading, cells), images) == [cell[0] for cell in cells]


def test_imagejs_label_is_the_images_name(images):
    assert read_labels(table(" ,Label,Area,Class / 1,3.png,20,fox"), images) == {"3.png": "fox"}


def test_ids_and_folders_that_lost_their_zeros_name_the_one_image_that_fits():
    images = put("photos", ["007/0000.png", "007/0042.png", "007/0001.png", "008/0001.png"])
    expected = {"007/0000.png": "a", "007/0042.png": "b"}
    for source in (
        table("image_id,label / 0,a / 42.0,b"),
        table("site,file,label / 7,0000.png,a / 7,0042.png,b", "folders.csv"),
        workbook(["id", "label"], [0, "a"], [42, "b"]),
        pd.DataFrame({"id": [0, 42], "label": ["a", "b"]}),
    ):
        assert read_labels(source, images) == expected
    assert read_labels(table("site,id,label / 8,1,a"), images) == {"008/0001.png": "a"}
    facts = read_metadata(Path(table("id,plate / 42,x")), ImageIndex(images.entries))
    assert facts == {"007/0042.png": {"plate": "x"}}
    with pytest.raises(UldaError, match="1 could be 007/0001.png or 008/0001.png"):
        read_labels(table("id,label / 1,a"), images)


def test_the_column_exact_keeps_spellings_apart(images):
    assert values(rows("label", ["ACTB", "Actb", "SOX2", "Sox2"]), images) == [
        "ACTB",
        "ACTB",
        "SOX2",
        "Sox2",
    ]
    expected = ["ACTB", "Actb", "fox", "fox"]
    assert values(rows("label,exact", ["ACTB,", "Actb,yes", "fox,", "Fox,"]), images) == expected
    label_last(images, {"label": "owl"})
    assert values("t.csv", images) == [*expected, "owl"]
