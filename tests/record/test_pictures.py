"""A label follows its picture, and never passes to another."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.helpers import stripes, write_classes
from tests.record.people import A, B, C, D, E, F, Spreadsheet, add_metadata, labels, on_disk, swap
from ulda_jax import Project, UldaError, UldaWarning
from ulda_jax.images import identity, reading
from ulda_jax.record import ledger
from ulda_jax.record.files import history_path

pytestmark = pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")


def renumber(photos):
    (photos / "kind00/9.png").unlink()
    for number in reversed(range(9)):
        (photos / f"kind00/{number}.png").rename(photos / f"kind00/{number + 1}.png")


def rename_folders(photos):
    for folder in list(photos.iterdir()):
        folder.rename(photos / folder.name.replace("kind", "site"))


def save_again_and_swap(photos):
    add_metadata(photos / A)
    Image.open(photos / B).save(photos / "b.jpg", quality=100)
    (photos / B).unlink()
    swap(photos / A, photos / E)


@pytest.mark.parametrize("running", [False, True])
@pytest.mark.parametrize(
    ("change", "paths"),
    [
        (lambda photos: swap(photos / "kind00", photos / "kind04"), [E, F, A]),
        (renumber, [B, C, E]),
        (rename_folders, ["site00/0.png", "site00/1.png", "site04/0.png"]),
        (save_again_and_swap, [E, "b.jpg", A]),
    ],
)
def test_labels_and_notes_follow_their_pictures(start, table, photos, change, paths, running):
    table.write_text(f"path,label,notes\n{A},cat,dim\n{B},dog,\n{E},eel,\n")
    project, sheet = start(), Spreadsheet(table)
    change(photos)
    if running:
        assert project.rescan()
    project = project if running else start()
    expected = dict(zip(paths, ["cat", "dog", "eel"], strict=True))
    assert labels(project) == on_disk(table) == expected
    assert on_disk(table, "notes") == {paths[0]: "dim"}
    sheet.save({B: "fox"})  # which still has the old names
    assert labels(project) == expected | {paths[1]: "fox"}


@pytest.mark.parametrize("lost", ["history", "stamps", "stamps in a conflicted copy"])
def test_either_the_stamps_or_the_history_is_enough_to_follow_them(start, table, photos, lost):
    start().label({A: "cat", B: "dog"})
    if lost == "history":
        history_path(table).unlink()
    else:
        name = "labels.csv" if lost == "stamps" else "labels (conflicted copy).csv"
        Spreadsheet(table).drop("ulda_event").save(to=table.with_name(name))
    renumber(photos)
    assert labels(start()) == on_disk(table) == {B: "cat", C: "dog"}


@pytest.mark.parametrize("history", [False, True])
def test_a_table_is_refused_for_a_second_camera_card(start, table, tmp_path, model, history):
    start().label({A: "cat", B: "dog"})
    (card := write_classes(tmp_path / "card", [7], 4)).joinpath("kind07").rename(card / "kind00")
    before = table.read_bytes()
    if not history:
        history_path(table).unlink()
    with pytest.raises(UldaError, match="Other pictures have some of their names"):
        Project(card, table, model=model)
    assert table.read_bytes() == before


def test_an_overwritten_image_has_no_label_until_its_picture_is_back(start, table, photos):
    (project := start()).label({A: "cat", B: "dog", C: "dog"})
    original = (photos / A).read_bytes()
    Image.fromarray(stripes(7, 0)).save(photos / A)
    project.label({D: "dog"})
    assert project.rescan()
    assert A not in labels(project)
    project.label({A: "eel"})
    (photos / "back.png").write_bytes(original)
    assert labels(start()) == {A: "eel", B: "dog", C: "dog", D: "dog", "back.png": "cat"}


def test_an_overwritten_image_is_predicted_afresh(start, photos):
    (project := start()).label({A: "cat", B: "cat", E: "dog", F: "dog"})
    before = project.predict()
    shutil.copy(photos / E, photos / C)
    row = list(before["path"]).index(C)
    assert (before["label"][row], project.predict()["label"][row]) == ("cat", "dog")


def test_the_table_names_a_moved_image_by_its_new_path(start, table, photos):
    (photos / A).rename(photos / "kind00/only.png")
    start().label({"kind00/only.png": "cat"})
    for old, new in [("kind00", "north"), ("north", "south")]:
        (photos / old).rename(photos / new)
        assert labels(start()) == on_disk(table) == {f"{new}/only.png": "cat"}


def test_a_missing_image_keeps_its_row_and_gives_its_label_to_no_namesake(start, table, photos):
    (photos / A).rename(photos / "top.png")
    (photos / D).rename(photos / "kind04/top.png")
    start().label({"top.png": "cat", B: "dog", C: "dog"})
    (photos / "top.png").unlink()
    with pytest.warns(UldaWarning, match="1 of 3 labelled images, such as top.png"):
        project = start()
    assert list(labels(project)) == [B, C]
    project.label({E: "cat"})
    assert on_disk(table)["top.png"] == "cat"


def test_the_next_frame_of_a_fixed_camera_does_not_get_a_deleted_ones_label(start, photos):
    frame = np.asarray(Image.open(photos / A)).copy()
    frame[4, 4] ^= 2
    Image.fromarray(frame).save(photos / "next.png")
    start().label({A: "cat", B: "dog", C: "dog"})
    (photos / "next.png").replace(photos / A)
    assert list(labels(start())) == [B, C]


def test_accepting_very_many_rows_decodes_none_and_they_still_follow_a_renaming(
    start, photos, monkeypatch
):
    monkeypatch.setattr(ledger, "_MOST_ACCEPTED", 2)
    monkeypatch.setattr(identity, "decode_all", None)
    Image.fromarray(stripes(7, 77)).save(photos / A)  # so that no hash of it is cached
    start().accept({A: "cat", B: "cat", E: "dog"})
    renumber(photos)
    assert labels(start()) == {B: "cat", C: "cat", E: "dog"}


@pytest.mark.slow
def test_accepting_over_20000_rows_leaves_a_project_that_predicts(model):
    images = np.array([stripes(4 * (n % 2), n) for n in range(20_100)])
    project = Project(images, model=model)
    project.label({0: "cat", 1: "dog", 2: "cat", 3: "dog"})
    project.accept({n: ["cat", "dog"][n % 2] for n in range(4, 20_080)})
    assert list(project.predict()["label"]) == ["cat", "dog"] * 10_050


@pytest.fixture
def trays(tmp_path):
    """Two images of four tiles. In each, the top two are alike."""
    (folder := tmp_path / "trays").mkdir()
    for tray in (1, 2):
        top, left, right = (stripes(3 * tray + part, 0, 32) for part in range(3))
        Image.fromarray(np.block([[top, top], [left, right]])).save(folder / f"{tray}.png")
    return folder


def boxes(image, *corners):
    return [{"image": image, "x": x, "y": y, "width": 32, "height": 32} for x, y in corners]


def test_a_regions_label_follows_its_image_through_renaming_and_saving(trays, table, model):
    project = Project(trays, table, model=model, tile=32)
    project.label({"1.png#xywh=32,0,32,32": "cat", "2.png#xywh=0,32,32,32": "dog"})
    add_metadata(trays / "1.png")
    swap(trays / "1.png", trays / "2.png")
    expected = {"2.png#xywh=32,0,32,32": "cat", "1.png#xywh=0,32,32,32": "dog"}
    assert labels(Project(trays, table, model=model, tile=32)) == on_disk(table) == expected
    project.label({"1.png#xywh=0,0,32,32": "eel"})  # it has not looked at the folder since
    assert labels(project) == expected | {"1.png#xywh=0,0,32,32": "eel"}


def test_a_regions_label_passes_to_no_other_box_however_like_it(trays, table, model):
    project = Project(trays, table, model=model, boxes=boxes("1.png", (0, 0), (0, 32)))
    project.label({"1.png#xywh=0,0,32,32": "cat", "1.png#xywh=0,32,32,32": "dog"})
    add_metadata(trays / "1.png")
    project = Project(trays, table, model=model, boxes=boxes("1.png", (32, 0), (0, 32)))
    assert labels(project) == {"1.png#xywh=0,32,32,32": "dog"}


def test_an_image_is_decoded_once_for_the_hashes_of_all_its_regions(
    trays, model, monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    entries = Project(trays, model=model, tile=32).folder.entries
    cut, opened = reading.cutter, []
    monkeypatch.setattr(reading, "cutter", lambda picture: opened.append(1) or cut(picture))
    assert len(identity.perceptual_hashes(entries[::2] + entries[1::2])) == 8
    assert len(opened) == 2


def test_a_renamed_folder_of_sorted_predictions_gives_no_labels(photos, tmp_path, model):
    sorted_ = tmp_path / "sorted"
    shutil.copytree(photos / "kind00", sorted_ / "cat")
    files = {f"cat/{n}.png": {"path": f"kind00/{n}.png", "given": n == 0} for n in range(10)}
    record = {"format_version": 1, "classes": {"cat": "cat"}, "files": files}
    (sorted_ / ".sorted.json").write_text(json.dumps(record))
    assert labels(Project(photos, sorted_, model=model)) == {A: "cat"}
    (sorted_ / "cat").rename(sorted_ / "lynx")
    with pytest.raises(UldaError, match="renamed lynx"):
        Project(photos, sorted_, model=model)
