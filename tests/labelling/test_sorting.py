import re
import shutil
from pathlib import Path

import pytest

from experiments import predict
from tests.helpers import SAMPLE_RUN, read_rows, true_labels
from ulda_jax import UldaError, UldaWarning
from ulda_jax.images.folders import Folder, find_images, scan
from ulda_jax.labelling.predictions import Prediction
from ulda_jax.labelling.sorting import check_sortable, sort_into
from ulda_jax.record.record import Record

LABELS = [
    *("..", ".", "../up", "/root", "a/b", "a_b", "a\\b", "C:", "CON", "nul.txt", "cat", "Cat"),
    *(".hidden", "__MACOSX", "end.", "猫" * 200, "猫" * 201, "~", "a\0b", "*?", ".sorted.json"),
]


def snapshot(root):
    return {x: (x.read_bytes(), x.stat().st_mtime_ns) for x in root.rglob("*") if x.is_file()}


def sort(folder, images, labels="ab", **options):
    entries = find_images(images)
    rows = [Prediction(x.name, labels[i % len(labels)], 0.9, "") for i, x in enumerate(entries)]
    return sort_into(folder, rows, entries, **options)


@pytest.mark.parametrize("copy", [False, True])
def test_any_label_gets_a_safe_folder_of_its_own_and_originals_are_untouched(
    photos, tmp_path, copy
):
    before, folder = snapshot(photos), tmp_path / "out" / "sorted"
    for labels in ("ab", LABELS):  # the second sort replaces the first
        assert sort(folder, photos, labels, copy=copy) == 40
    assert snapshot(photos) == before
    assert list(folder.parent.iterdir()) == [folder]
    names = [child.name for child in folder.iterdir() if child.is_dir()]
    assert len({name.casefold() for name in names}) == len(LABELS)
    assert not any(re.search(r'[<>:"\\|?*]|^\.|[. ]$|^(CON|nul\.)', name) for name in names)
    placed = list(folder.glob("*/*"))
    assert sorted(x.read_bytes() for x in placed) == sorted(x for x, _ in before.values())
    assert {file.is_symlink() for file in placed} == {not copy}


def test_an_archives_images_are_copied_since_the_cache_may_go(photos, tmp_path):
    sort(tmp_path / "sorted", shutil.make_archive(tmp_path / "photos", "zip", photos))
    assert [file.is_symlink() for file in tmp_path.glob("sorted/*/*")] == [False] * 40


@pytest.mark.parametrize("change", ["moved", "added", "edited", "original deleted"])
def test_a_folder_that_holds_the_users_work_is_left_alone(photos, tmp_path, change):
    sort(folder := tmp_path / "sorted", photos, copy=True)
    file = folder / "a/kind00_0.png"
    if change == "moved":
        file.rename(folder / "b" / file.name)
    elif change == "original deleted":
        (photos / "kind00/0.png").unlink()
    else:
        file.with_stem("mine" if change == "added" else file.stem).write_bytes(b"mine")
    before = snapshot(folder)
    with pytest.raises(UldaError, match="left alone"):
        sort(folder, photos)
    assert snapshot(folder) == before


def test_a_sort_that_was_cut_short_runs_again(photos, tmp_path, monkeypatch):
    def until_the_disk_is_full(source, target, copy=shutil.copy2):
        if source.name == "5.png":
            target.write_bytes(b"half")
            raise OSError("full")
        return copy(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copy2", until_the_disk_is_full)
        with pytest.raises(OSError, match="full"):
            sort(tmp_path / "sorted", photos, copy=True)
    assert sort(tmp_path / "sorted", photos, copy=True) == 40


@pytest.mark.parametrize(
    ("folder", "images", "table"),
    [("p/sorted", "p", "t.csv"), ("p", "p", "t.csv"), ("s", "s/a", "t.csv"), ("s", "p", "s/t.csv")],
)
def test_the_folder_stands_apart_from_the_images_and_the_table(tmp_path, folder, images, table):
    with pytest.raises(UldaError, match="among the images|is in it"):
        check_sortable(tmp_path / folder, Folder(str(tmp_path / images), [], {}), tmp_path / table)


@pytest.mark.parametrize("how", ["--copy", "--nocopy"])
def test_moving_a_sorted_image_labels_it(photos, monkeypatch, how):
    monkeypatch.chdir(photos.parent)
    true_labels(Path("labels.csv"), photos, 2)
    common = [f"--model={SAMPLE_RUN}", "--images=photos"]
    assert predict.command([*common, "--labels=labels.csv", "--sort_into=sorted", how]) == 0
    rows = read_rows(Path("predictions.csv"))
    expected = {Path("sorted", row["label"], row["path"].replace("/", "_")) for row in rows}
    assert set(Path("sorted").glob("*/*")) == expected

    Path("sorted/kind00/kind00_7.png").rename("sorted/kind04/kind00_7.png")
    with pytest.warns(UldaWarning, match="40 images, only the 9 that you moved"):
        assert len(Record(scan(photos), "sorted").answers().entries) == 9
    assert predict.command([*common, "--labels=sorted"]) == 0
    assert read_rows(Path("predictions.csv"))[7]["origin"] == "you: kind04"
