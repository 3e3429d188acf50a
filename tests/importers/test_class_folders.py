import warnings

import pytest

from ulda_jax import UldaError
from ulda_jax.importers.class_folders import labelled_by_folder


def classes(root, folders):
    """The class of each folder, or - for none, and the warnings."""
    folders = [folder.replace("+", " ") for folder in folders.split()]
    for folder in folders:
        (root / folder).mkdir(parents=True, exist_ok=True)
        (root / folder / "0.png").touch()
    with warnings.catch_warnings(record=True, action="always") as said:
        found = {entry.name: entry.label for entry in labelled_by_folder(root)}
    labels = " ".join(found.get(f"{folder}/0.png", "-") for folder in folders)
    return labels, " ".join(str(warning.message) for warning in said)


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("Training/a Training/b Testing/a", "a b a"),
        ("train/a train/b test1", "a b -"),
        ("train/a train/b val/images test/unknown", "a b - -"),
        ("train/a/images train/b/images val/images", "a b -"),
        ("x/train_set/a x/ValidationData/b x/test2017/c", "a b c"),
        ("seg_train/seg_train/a seg_test/seg_test/b seg_pred/seg_pred", "a b -"),
        ("train/train/a train/train/b test/test", "a b -"),
        ("a/train a/test b/train", "a a b"),
        ("a b test/a", "a b a"),
        ("train1/a train2/b", "a b"),
        ("train/good test/bad ground_truth/bad", "good bad -"),
        ("train/train train/car test/train test/car", "train car train car"),
        ("train/car train/train test/train", "car train train"),
        ("a b train test", "a b - -"),
        ("a b _unlabeled no_label Not+labelled unsorted/day1 unlabeled_images", "a b - - - - -"),
        ("a b Recycle+Bin", "a b -"),
        ("train/a train/b train/Unlabeled", "a b -"),
    ],
)
def test_splits_are_pooled_and_what_is_left_out_is_said(tmp_path, folders, expected):
    found, said = classes(tmp_path, folders)
    assert found == expected
    assert ("in no class's folder" in said) == ("-" in expected)


def test_recycle_bins_are_passed_over(tmp_path):
    bins = "#recycle/a $Recycle.Bin/S-1-5 @Recycle RECYCLER .Trash-1000 a/#snapshot"
    assert classes(tmp_path, f"a b {bins}") == ("a b - - - - - -", "")


@pytest.mark.parametrize(
    "folders",
    [
        "car train",
        "valid invalid",
        "control test",
        "test1 test2",
        "test_tube train_station",
        "photos drawings",
        "trash recycled unknown other",
    ],
)
def test_classes_with_such_names_stay_classes(tmp_path, folders):
    assert classes(tmp_path, folders) == (folders, "")


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("images/train images/val", "divided into train/, val/, with no folder per class"),
        ("train/a train/b misc", "train/ could be a split, or a class beside misc/"),
    ],
)
def test_an_unclear_layout_is_refused(tmp_path, folders, message):
    with pytest.raises(UldaError, match=message):
        classes(tmp_path, folders)


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("StationA/fox StationA/deer StationB/fox", "fox deer fox"),
        ("site_north/fox site_south/deer", "fox deer"),
        ("Site+1/Cam01/fox Site+1/Cam02/deer Site+2/Cam01/fox", "fox deer fox"),
        ("Site1/2023/fox Site1/2024/deer Site2/2023/fox", "fox deer fox"),
        ("StationA StationA/fox StationB/fox StationB/deer/day1", "- fox fox deer"),
        ("train/cam1/fox train/cam2/deer test/cam3/fox", "fox deer fox"),
        ("fox/StationA fox/StationB deer/StationA", "fox fox deer"),
        ("cat/day1 cat/day2 dog/day1", "cat cat dog"),
        ("camel/left camas/right", "camel/left camas/right"),
        ("greek/char01 greek/char02 latin/char01", "greek/char01 greek/char02 latin/char01"),
        ("site1 site2", "site1 site2"),
    ],
)
def test_places_and_occasions_are_no_part_of_a_class(tmp_path, folders, expected):
    assert classes(tmp_path, folders)[0] == expected


@pytest.mark.parametrize("outer", [("north", "south"), ("A01", "B02"), ("day1", "day2")])
def test_the_user_chooses_among_levels_that_could_each_be_the_classes(tmp_path, outer):
    first, second = outer
    with pytest.raises(UldaError, match=f"{first}/fox could be.*--label_column=outer, inner or"):
        classes(tmp_path, f"{first}/fox {first}/owl {second}/fox")
    for level, expected in {"outer": first, "inner": "fox", "both": f"{first}/fox"}.items():
        assert labelled_by_folder(tmp_path, level)[0].label == expected
