"""Damage, full disks and permissions."""

import os
import stat

import pytest

from tests.helpers import write_labels
from tests.record.people import A, B, C, Spreadsheet, labels, on_disk
from ulda_jax import Project, UldaError, UldaWarning
from ulda_jax._base.errors import UnsavedError
from ulda_jax._base.files import as_path
from ulda_jax.record import files
from ulda_jax.record.files import history_path

pytestmark = pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")


def full(*_):
    raise OSError(28, "No space left on device")


@pytest.mark.parametrize("damage", [b"\0" * 40, b'{"id": "3f', b"[1]", b'{"action": "label"}'])
def test_a_damaged_line_is_named_and_the_table_stands_in_for_it(start, table, damage):
    for path in (A, B, C):
        start().label({path: "cat"})
    lines = history_path(table).read_bytes().split(b"\n")
    history_path(table).write_bytes(b"\n".join([*lines[:2], damage, *lines[3:]]))
    with pytest.warns(UldaWarning, match="Line 3 of .* is damaged"):
        assert labels(start()) == on_disk(table) == dict.fromkeys([A, B, C], "cat")
    assert damage in history_path(table).read_bytes()


def test_a_colleagues_damaged_history_deletes_nothing_of_ours(start, table, tmp_path):
    start().label({A: "cat"})
    for path in (B, C):
        start(kept=(theirs := tmp_path / "theirs.csv"), labeller="ben").label({path: "dog"})
    header, _, last = history_path(theirs).read_text().splitlines()
    history_path(theirs).write_text(f"{header}\n{last}\n")
    start(history_path(theirs))
    theirs.replace(table)
    assert labels(start()) == {A: "cat", B: "dog", C: "dog"}


@pytest.mark.parametrize(("cut", "counts"), [(1, True), (30, False)])
def test_a_last_line_counts_only_if_it_is_whole(start, table, cut, counts):
    start().label({A: "cat"})
    before = table.read_bytes()
    start().label({B: "dog"})
    table.write_bytes(before)
    history_path(table).write_bytes(history_path(table).read_bytes()[:-cut])
    start().label({C: "eel"})
    table.unlink()
    assert list(labels(start())) == ([A, B, C] if counts else [A, C])


def test_a_label_that_could_not_be_written_is_not_taken_as_saved(start, table, monkeypatch):
    def half(path, text):
        with path.open("a") as file:
            file.write(text[:20])
        full()

    (project := start()).label({A: "cat"})
    with monkeypatch.context() as patch:
        patch.setattr(files, "append_text", half)
        with pytest.raises(UnsavedError, match="No space"):
            project.label({B: "dog"})
    assert list(labels(project)) == list(on_disk(table)) == [A]
    project.label({C: "dog"})
    table.unlink()
    assert list(labels(start())) == [A, C]


def test_a_disk_that_fills_during_the_first_label_leaves_no_history(start, table, monkeypatch):
    project = start()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(UnsavedError, match="No space"):
            project.label({A: "cat"})
    assert not history_path(table).exists()
    project.label({B: "dog"})
    assert labels(start()) == {B: "dog"}


def test_a_table_that_could_not_be_written_catches_up(start, table, monkeypatch):
    (project := start()).label({A: "cat"})
    with monkeypatch.context() as patch:
        patch.setattr(files, "write_lines", full)
        project.label({B: "dog"})
        assert "safe in labels.csv.history.jsonl" in project.record.problem
    project.record.refresh()
    assert (on_disk(table), project.record.problem) == ({A: "cat", B: "dog"}, "")


def test_an_old_copy_is_merged_on_a_read_only_disk_too(start, table, photos, model, monkeypatch):
    start().label({A: "cat"})
    sheet = Spreadsheet(table)
    start().label({B: "dog"})
    sheet.save({A: "eel"})
    monkeypatch.setattr(files, "append_text", full)
    assert labels(Project(photos, table, model=model)) == {A: "eel", B: "dog"}


@pytest.mark.parametrize("name", ["x" * 140_000, "a\0b", "a\udc80"], ids=["long", "nul", "byte"])
def test_a_name_that_no_table_could_hold_is_refused(start, name):
    (project := start()).label({A: "cat"})
    with pytest.raises(UldaError, match="A name"):
        project.label({B: "dog", C: name})
    with pytest.raises(UldaError, match="A name"):
        project.rename("cat", name)
    assert labels(start()) == {A: "cat"}


def test_a_history_from_a_later_release_is_never_written_to(start, table):
    (project := start()).label({A: "cat"})
    history_path(table).write_text(later := '{"format_version": 99}\n{}\n')
    for attempt in [start, *[lambda: project.label({B: "dog"})] * 2]:
        with pytest.raises(UldaError, match="Upgrade"):
            attempt()
    assert history_path(table).read_text() == later


@pytest.mark.parametrize(
    ("mode", "history", "lock"),
    [(0o600, 0o600, 0o644), (0o660, 0o660, 0o664), (0o444, 0o644, 0o644)],
)
def test_the_table_keeps_its_permissions_and_its_history_gets_them(
    start, table, mode, history, lock
):
    write_labels(table, [(A, "cat")]).chmod(mode)
    start().label({B: "dog"})
    made = [table, history_path(table), table.with_name(".labels.csv.lock")]
    assert [stat.S_IMODE(file.stat().st_mode) for file in made] == [mode, history, lock]
    table.unlink()
    start()
    assert stat.S_IMODE(table.stat().st_mode) == history


@pytest.mark.usefixtures("bucket")
def test_a_table_is_kept_in_a_bucket(start):
    start(kept="gs://bucket/labels.csv").label({A: "cat"})
    start(kept="gs://bucket/labels.csv").label({B: "dog"})
    assert labels(start(kept="gs://bucket/labels.csv")) == {A: "cat", B: "dog"}
    assert as_path("gs://bucket/labels.csv").read_text().count("typed-") == 2
