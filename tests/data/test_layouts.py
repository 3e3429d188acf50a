"""A user's own folders do what their owner meant, or a warning says what was done."""

import shutil
import warnings

import pytest
from PIL import Image

from ulda_jax import UldaWarning, data
from ulda_jax.data.datasets import open_dataset
from ulda_jax.importers.class_folders import labelled_by_folder


def put(root, folders):
    """One image in each folder, whose grey level is that folder's place in the list."""
    for number, folder in enumerate(folders.split()):
        (root / folder).mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), number).save(root / folder / f"{number}.png")
    return root


def read(root):
    """Each split's images and their labels, and the warnings."""
    with warnings.catch_warnings(record=True, action="always") as said:
        sets = {split: data.load(root, split, 8) for split in open_dataset(str(root)).splits}
    found = {
        split: dict(zip(images[:, 0, 0, 0].tolist(), labels.tolist(), strict=True))
        for split, (images, labels) in sets.items()
    }
    return found, " ".join(str(warning.message) for warning in said)


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("train/a train/b val/a val/b", {"train": {0: 0, 1: 1}, "val": {2: 0, 3: 1}}),
        ("x/Training/a x/Valid/a x/TEST/a", {"train": {0: 0}, "val": {1: 0}, "test": {2: 0}}),
        ("train train val/a", {"train": {0: -1, 1: -1}, "val": {2: 0}}),
        ("train/a test/a unlabelled/day1", {"train": {0: 0, 2: -1}, "test": {1: 0}}),
        ("Unlabeled val/a val/b", {"train": {0: -1}, "val": {1: 0, 2: 1}}),
        ("train/a unlabelled", {"train": {0: 0, 1: -1}}),
        ("train/a val/a val/a/more val/b/x/y", {"train": {0: 0}, "val": {1: 0, 2: 0, 3: 1}}),
        ("boat car train", {"train": {0: 0, 1: 1, 2: 2}}),
    ],
)
def test_what_is_plainly_meant_is_done_without_a_word(tmp_path, folders, expected):
    assert read(put(tmp_path, folders)) == (expected, "")


@pytest.mark.parametrize(
    ("folders", "counts", "remark"),
    [
        ("train/a val/a extra .", [1, 1], "3.png, extra/. Only train/"),
        ("train/a val/a test", [1, 1], "test/. Only train/"),
        ("train val", [2], "one training pool, train/ and val/ included"),
        ("train/a val/a val", [1, 1], "2.png (in no class's folder)"),
        ("train/a val/a/x val/b/x", [1, 2], "each innermost folder, such as b/x, is a class"),
    ],
)
def test_anything_else_is_said(tmp_path, folders, counts, remark):
    found, said = read(put(tmp_path, folders))
    assert list(map(len, found.values())) == counts
    assert remark in said


def test_unlabelled_images_may_be_an_archive(tmp_path):
    root = put(tmp_path / "set", "train/a val/a unlabelled")
    shutil.make_archive(root / "unlabelled", "zip", root / "unlabelled")
    shutil.rmtree(root / "unlabelled")
    assert read(root) == ({"train": {0: 0, 2: -1}, "val": {1: 0}}, "")


@pytest.mark.parametrize(
    ("folders", "labels", "remark"),
    [
        ("cat cat/day2 dog", "cat cat dog", "cat/day2 is 'cat'"),
        ("all/cat all/dog all/dog/x/y", "cat dog dog", "all/dog/x/y is 'dog'"),
        ("cat dog unlabelled", "cat dog", "unlabelled/2.png, are in no class's folder"),
        ("train/cat train/dog val/cat", "cat dog cat", "labels in all parts are used"),
        ("cat/lynx dog/pug", "cat/lynx dog/pug", "the classes are their subfolders"),
    ],
)
def test_a_folder_per_class_as_labels(tmp_path, folders, labels, remark):
    with pytest.warns(UldaWarning, match=remark):
        entries = labelled_by_folder(put(tmp_path, folders))
    assert [entry.label for entry in entries] == labels.split()
