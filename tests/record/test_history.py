"""No label is lost, whatever a spreadsheet does to the table and whenever it saves."""

import csv
import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from ulda_jax.importers.answers import read_labels
from ulda_jax.importers.history import history_path
from ulda_jax.importers.label_set import LabelSet
from ulda_jax.importers.table_file import UnsavedError

from tests.helpers import SAMPLES, read_rows, true_labels, write_labels
from ulda_jax import UldaError, UldaWarning
from ulda_jax.images.folders import find_images
from ulda_jax.importers import editing, table_file
from ulda_jax.importers.autoformat import reformatted

pytestmark = pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")
A, B, C, D = (f"kind00/{number}.png" for number in range(4))


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.setattr(table_file, "_SETTLING_SECONDS", 0)
    return tmp_path / "labels.csv"


@pytest.fixture
def start(photos, table):
    """As starting the app does."""

    def opened(*others, **options):
        labels = LabelSet(find_images(photos), [table, *others], **options)
        labels.save()
        return labels

    return opened


class Spreadsheet:
    """It saves the table as it was when opened, with its own edits."""

    def __init__(self, path):
        self.path, self.rows = path, {row["path"]: row for row in read_rows(path)}
        self.header = path.read_text("utf-8-sig").splitlines()[0].split(",")

    def save(self, edits=(), column="label"):
        for path, text in dict(edits).items():
            self.rows.setdefault(path, {"path": path})[column] = text
        with self.path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, self.header)
            writer.writeheader()
            writer.writerows(self.rows.values())


def give(labels, answers, origin="typed"):
    labels.record({path: {"label": name} for path, name in answers.items()}, origin)


def on_disk(table, column="label"):
    return {row["path"]: row[column] for row in read_rows(table) if row[column]}


def origins(labels):
    return {path: event.origin for path, event in labels.snapshot.labels.items()}


@pytest.mark.parametrize("plain", [False, True])
def test_an_old_copy_saved_while_nothing_runs_loses_nothing_and_says_so(
    start, table, photos, plain
):
    write_labels(table, [(A, "cat"), (B, "cat")])
    if not plain:
        start()
    sheet = Spreadsheet(table)
    give(start(), {A: "dog", C: "dog"})
    sheet.save({B: "eel"})
    expected = {A: "dog", B: "eel", C: "dog"}
    with pytest.warns(UldaWarning, match=r"older copy.*\(2\) were put back"):
        assert {e.name: e.label for e in read_labels(table, find_images(photos))} == expected
    assert on_disk(table) == expected


@pytest.mark.parametrize("seed", range(20))
def test_the_last_word_on_each_image_stands_in_any_order_of_saves_and_restarts(
    start, table, photos, seed
):
    dice, paths = random.Random(seed), [entry.name for entry in find_images(photos)[:8]]
    labels, expected = start(), {A: "first"}
    give(labels, expected)
    sheet = Spreadsheet(table)
    for step in range(30):
        path, name = dice.choice(paths), f"class{step}"
        if dice.random() < 0.5:
            give(labels, {path: name})
        else:
            sheet.save({path: name})
        expected[path] = name
        if dice.random() < 0.3:
            sheet.save()
        labels = start() if dice.random() < 0.3 else labels
        labels.refresh()
        assert on_disk(table) == expected
        sheet = Spreadsheet(table) if dice.random() < 0.2 else sheet


@pytest.mark.parametrize(
    ("column", "cells", "values"),
    [
        ("label", {"label": "cat"}, ["dog", "cat", "", "cat"]),
        ("wet", {"tag:wet": "yes"}, ["no", "yes"]),
    ],
)
def test_a_cell_that_is_changed_and_changed_back_is_as_last_saved(
    start, table, column, cells, values
):
    labels = start()
    labels.record({A: cells, B: cells})
    sheet = Spreadsheet(table)
    for value in values:
        sheet.save({A: value}, column)
        labels.refresh()
        assert on_disk(table, column).get(A, "") == value
        assert "restored" not in labels.notices


def test_tags_merge_cell_by_cell(start, table):
    labels = start(tags=["wet", "torn"])
    labels.record({A: {"tag:wet": "yes", "tag:torn": "yes"}})
    sheet = Spreadsheet(table)
    labels.record({A: {"tag:wet": "no"}})
    sheet.save({A: "no"}, "torn")
    labels.refresh()
    assert labels.snapshot.labels[A].cells == {"tag:wet": "no", "tag:torn": "no"}


def test_an_old_copy_does_not_bring_back_a_renamed_tag(start, table):
    labels = start(tags=["wet", "torn"])
    labels.record({A: {"tag:wet": "yes"}})
    sheet = Spreadsheet(table)
    assert labels.rename("wet", "damp").tags == ["damp", "torn"]
    sheet.save()
    assert sorted(start().snapshot.tags) == ["damp", "torn"]
    assert on_disk(table, "damp") == {A: "yes"}


def test_a_repaired_path_keeps_its_label_and_its_origin(start, table, photos):
    labels = start()
    give(labels, {A: "cat"}, "accepted")
    give(labels, {B: "dog", C: "dog"})
    (photos / A).rename(photos / "moved.png")
    labels, sheet = start(), Spreadsheet(table)
    assert labels.missing() == [A]
    sheet.rows[A]["path"] = "moved.png"
    for _ in range(2):
        sheet.save()
        labels.refresh()
        assert on_disk(table) == {"moved.png": "cat", B: "dog", C: "dog"}
    assert (labels.snapshot.labels["moved.png"].accepted, labels.notices) == (("label",), {})


def test_a_deleted_row_is_deleted_and_can_be_undone(start, table):
    labels = start()
    give(labels, {A: "cat", B: "dog"}, "suggested")
    sheet = Spreadsheet(table)
    del sheet.rows[A]
    sheet.save()
    labels.refresh()
    assert on_disk(table) == {B: "dog"}
    labels.repeat(labels.notices["erased"].reverse)
    assert origins(start()) == {A: "suggested", B: "suggested"}
    editing.undo(labels, [A])
    assert on_disk(table) == {B: "dog"}


def test_a_row_that_is_typed_again_after_its_deletion_counts(start, table):
    write_labels(table, [(A, "cat"), (B, "dog")])
    labels = start()
    labels.record({A: None})
    Spreadsheet(table).save({A: "cat"})
    labels.refresh()
    assert on_disk(table) == {A: "cat", B: "dog"}


@pytest.mark.parametrize(
    ("ours", "saved"),
    [
        *[("007", "7"), ("1e3", "1.00E+03"), ("1e3", "1000"), ("1.10", "1.1"), ("1.10", "1,1")],
        *[("true", "TRUE"), ("1-2", "2-Jan"), ("1/2", "01/02/26"), ("SEPT2", "2-Sep")],
        *[("2024-01-02", "1/2/2024"), ("50%", "50.00%"), ("1234567890123", "1.23457E+12")],
        ("13:30", "01:30:00 PM"),
    ],
)
def test_what_a_spreadsheet_does_by_itself_is_no_edit(start, table, ours, saved):
    labels = start()
    give(labels, {A: ours, B: "other"})
    Spreadsheet(table).save({A: saved, C: saved})
    labels.refresh()
    assert on_disk(table) == {A: ours, B: "other", C: ours}


@pytest.mark.parametrize(
    "pair",
    [("7", "007"), ("1-2", "2-1"), ("2024-01-02", "2024-02-01"), ("1", "1-2-3"), ("5", "5%")],
)
def test_an_edit_between_like_names_is_an_edit(pair):
    assert not reformatted(*pair)


@pytest.mark.slow
def test_a_round_trip_through_libreoffice_changes_no_label(start, table, photos, tmp_path):
    names = [
        "007",
        "1e3",
        "1.10",
        "true",
        "=1+1",
        "2024-01-02",
        "1/2",
        "50%",
        "NA",
        "猫",
        "a, b",
        "-",
    ]
    given = dict(zip((entry.name for entry in find_images(photos)), names, strict=False))
    give(start(), given)
    office = ["soffice", f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"]
    reading = "--infilter=CSV:44,34,76,1,,1033,false,true"  # and detect dates and the like
    subprocess.run([*office, reading, "--convert-to", "xlsx", table.name], cwd=tmp_path, check=True)
    give(start(), later := {"kind14/9.png": "007"})
    writing = "csv:Text - txt - csv (StarCalc):44,34,76"
    subprocess.run([*office, "--convert-to", writing, "labels.xlsx"], cwd=tmp_path, check=True)
    assert on_disk(table)[A] == "7"
    assert {e.name: e.label for e in read_labels(table, find_images(photos))} == given | later


def test_a_table_without_its_history_is_complete_in_itself(start, table):
    labels = start()
    for path, origin in {A: "suggested", B: "accepted", C: "accepted", D: "audit"}.items():
        give(labels, {path: "cat"}, origin)
    history_path(table).unlink()
    Spreadsheet(table).save({C: "dog"})
    labels = start()
    assert origins(labels) == {A: "suggested", B: "accepted", C: "typed"}
    assert list(labels.snapshot.audit) == [D]


def test_an_audit_stays_one_when_its_column_is_deleted(start, table):
    labels = start()
    give(labels, {A: "cat", B: "cat"})
    give(labels, {B: "dog", C: "dog"}, "audit")
    rows = [(row["path"], row["label"], row["ulda_event"]) for row in read_rows(table)]
    table.write_text("\n".join(map(",".join, [("path", "label", "ulda_event"), *rows])))
    snapshot = start().snapshot
    assert (list(snapshot.labels), list(snapshot.audit)) == ([A, B], [B, C])


def test_a_missing_image_keeps_its_row_and_gives_its_label_to_no_namesake(start, table, photos):
    shutil.copy(photos / A, photos / "top.png")
    shutil.copy(photos / B, photos / "kind04/top.png")
    give(start(), {"top.png": "cat", B: "dog", C: "dog"})
    (photos / "top.png").unlink()
    with pytest.warns(UldaWarning, match="1 of 3 labelled images, such as top.png"):
        assert [entry.name for entry in read_labels(table, find_images(photos))] == [B, C]
    give(start(), {D: "cat"})
    assert on_disk(table)["top.png"] == "cat"


def test_a_broken_table_is_left_alone_and_a_deleted_one_comes_back(start, table):
    labels = start()
    give(labels, {A: "cat"})
    table.write_bytes(broken := f"path,label\n{A},chaté\n".encode("cp1252"))
    give(labels, {B: "dog"})
    assert table.read_bytes() == broken
    assert "CSV UTF-8" in labels.problem
    table.unlink()
    labels.refresh()
    assert (on_disk(table), labels.problem) == ({A: "cat", B: "dog"}, "")


def test_the_owners_title_columns_separator_and_link_are_kept(start, table, tmp_path):
    (real := tmp_path / "real.csv").write_text(
        "Plate 4\nNotes;File name;Class\nblurred;kind00\\0.png;cat\n"
    )
    table.symlink_to(real)
    labels = start()
    give(labels, {A: "dog", B: "=dog", C: "dog"})
    labels.record({A: None, C: None})
    assert table.is_symlink()
    assert [line.rsplit(";", 1)[0] for line in real.read_text().splitlines()] == [
        "Plate 4",
        "Notes;File name;Class",
        "blurred;kind00\\0.png;",
        ";kind00/1.png;'=dog",
    ]


def test_two_programs_and_many_threads_lose_nothing(start, table, photos):
    paths, programs = [entry.name for entry in find_images(photos)], [start(), start()]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda i: give(programs[i % 2], {paths[i]: "cat"}), range(40)))
    assert sorted(on_disk(table)) == paths


def test_a_label_that_could_not_be_written_is_not_taken_as_saved(start, table, monkeypatch):
    def full(path, text):
        with path.open("a") as file:
            file.write(text[:20])
        raise OSError(28, "No space left on device")

    give(labels := start(), {A: "cat"})
    with monkeypatch.context() as patch:
        patch.setattr(table_file, "append_text", full)
        with pytest.raises(UnsavedError, match="No space"):
            give(labels, {B: "dog"})
    assert list(labels.snapshot.labels) == list(on_disk(table)) == [A]
    give(labels, {C: "dog"})
    table.unlink()
    assert list(start().snapshot.labels) == [A, C]


def test_an_old_copy_is_merged_on_a_read_only_disk_too(start, table, photos, monkeypatch):
    def refuse(path, text):
        raise OSError(30, "Read-only file system")

    give(start(), {A: "cat"})
    sheet = Spreadsheet(table)
    give(start(), {B: "dog"})
    sheet.save({A: "eel"})
    monkeypatch.setattr(table_file, "append_text", refuse)
    assert [entry.label for entry in read_labels(table, find_images(photos))] == ["eel", "dog"]


def test_a_table_is_read_by_the_column_that_its_history_follows(start, table):
    table.write_text(f"path,Tier,species\n{A},cat,felis\n")
    give(start(label_column="Tier"), {B: "dog"})
    assert [e.cells["label"] for e in start().snapshot.labels.values()] == ["cat", "dog"]
    with pytest.raises(UldaError, match="follows its column Tier"):
        start(label_column="species")


def test_reading_writes_nothing_and_the_history_only_grows(start, table, photos):
    before = write_labels(table, [(A, "cat"), (B, "dog")]).read_bytes()
    read_labels(table, find_images(photos))
    assert (table.read_bytes(), history_path(table).exists()) == (before, False)
    first = history_path(start().path).read_bytes()
    start()
    assert history_path(table).read_bytes() == first
    start().rename("cat", "eel")
    assert history_path(table).read_bytes().startswith(first)


def test_other_labels_are_copied_in_once(start, table, photos, tmp_path):
    more = true_labels(tmp_path / "more.csv", photos, 1)
    give(start(more), {A: "mine"})
    start(more)
    assert list(on_disk(table).values()) == ["mine", "kind04", "kind09", "kind14"]
    with pytest.raises(UldaError, match="tags cannot be added"):
        start(tags=["wet"])


def test_two_spellings_are_one_class_unless_the_app_made_both(start, table):
    labels = start()
    give(labels, {A: "Cat", B: "cat", C: "roe deer"})
    Spreadsheet(table).save({D: "Roe_deer"})
    with pytest.warns(UldaWarning, match="'Roe_deer' as 'roe deer'"):
        labels.refresh()
    assert list(on_disk(table).values()) == ["Cat", "cat", "roe deer", "roe deer"]


def test_the_table_of_the_last_releases_app_opens_whole(start, table):
    shutil.copy(SAMPLES / "app_labels_v1.csv", table)
    before, snapshot = read_rows(table), start().snapshot
    assert {path: event.cells for path, event in snapshot.labels.items()} == {
        A: {"label": "Cat", "key": "1"},
        B: {"label": "cat", "key": "2"},
        C: {"skipped": "yes"},
    }
    assert [event.cells.get("label") for event in snapshot.audit.values()] == ["Cat", None]
    assert [{name: row[name] for name in before[0]} for row in read_rows(table)] == before


def test_a_history_of_version_1_opens_whole(start, table):
    shutil.copy(SAMPLES / "labels_v1.csv.history.jsonl", history_path(table))
    labels = start()
    assert on_disk(table) == on_disk(SAMPLES / "labels_v1.csv")
    assert origins(labels) == {A: "typed", B: "accepted", C: "imported"}
    assert [event.cells["label"] for event in labels.events_of(A)] == ["007", "dog"]
    history_path(table).write_text('{"format_version": 99}\n{}\n')
    with pytest.raises(UldaError, match="Upgrade"):
        start()
