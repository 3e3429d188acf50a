"""The table on disk, while a spreadsheet edits it too."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import helpers
from ulda_jax import UldaError
from ulda_jax.app import book as book_module
from ulda_jax.app.book import UnsavedError
from ulda_jax.app.changes import Change, Edit
from ulda_jax.app.opening import claimed, open_book
from ulda_jax.images.folders import scan
from ulda_jax.labels.tables import read_table


@pytest.fixture
def book(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(book_module, "_SETTLING_SECONDS", 0)
    return open_book(tmp_path / "labels.csv", scan(photos), [], [])


def label(book, path, name):
    book.change(Change([Edit(path, {}, {"label": name})], force=True))


def on_disk(path):
    return {row.path: row.label for row in read_table(path) if row.label}


def spreadsheet_saves(book, rows):
    helpers.write_labels(draft := book.path.with_suffix(".tmp"), rows.items())
    draft.replace(book.path)
    book.follow()


@pytest.mark.parametrize("seed", range(10))
def test_a_spreadsheet_that_stays_open_and_saves_often_loses_no_label(book, seed):
    dice = random.Random(seed)
    paths = dice.sample([entry.name for entry in book.images.entries], 40)
    label(book, paths.pop(), "a")
    sheet, expected = on_disk(book.path), on_disk(book.path)
    while len(paths) > 5:
        for _ in range(dice.randint(0, 2)):
            label(book, path := paths.pop(), name := dice.choice("abc"))
            expected[path] = name
        for _ in range(dice.randint(0, 3)):
            sheet[path := paths.pop()] = expected[path] = dice.choice("xyz")
        spreadsheet_saves(book, sheet)
        assert on_disk(book.path) == expected
        if dice.random() < 0.2:  # it is opened anew
            sheet = on_disk(book.path)


def test_an_old_copy_undoes_no_correction_and_its_own_edits_stand(book):
    for number in range(4):
        label(book, f"kind00/{number}.png", "cat")
    sheet = on_disk(book.path)
    label(book, "kind00/0.png", "dog")
    label(book, "kind00/4.png", "dog")
    spreadsheet_saves(book, sheet | {"kind00/1.png": "eel", "kind00/2.png": ""})
    assert list(on_disk(book.path).values()) == ["dog", "eel", "cat", "dog"]
    assert [edit.path for edit in book.reread.lost] == ["kind00/2.png"]


def test_a_broken_table_is_left_alone_and_a_deleted_one_comes_back(book):
    label(book, "kind00/0.png", "cat")
    book.path.write_bytes(broken := "path,label\nkind00/0.png,chaté\n".encode("cp1252"))
    with pytest.raises(UnsavedError, match="CSV UTF-8"):
        label(book, "kind00/1.png", "dog")
    assert book.path.read_bytes() == broken
    book.path.unlink()
    book.follow()
    assert (on_disk(book.path), book.problem) == ({"kind00/0.png": "cat"}, "")


def test_the_owners_columns_separator_and_link_are_kept(photos, tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.write_text("Notes;File name;Class\nblurred;kind00\\0.png;cat\n")
    link.symlink_to(real)
    book = open_book(link, scan(photos), [], [])
    label(book, "kind00/0.png", "dog")
    label(book, "kind00/1.png", "dog")
    label(book, "kind00/2.png", "dog")
    unmade = {"label": "", "row": ""}
    book.change(Change([Edit(f"kind00/{number}.png", {}, unmade) for number in (0, 2)]))
    assert link.is_symlink()
    lines = ["Notes;File name;Class", "blurred;kind00\\0.png;", ";kind00/1.png;dog"]
    assert real.read_text().splitlines() == lines


def test_changes_at_the_same_moment_all_arrive(book):
    paths = [entry.name for entry in book.images.entries]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda path: label(book, path, "cat"), paths))
    assert sorted(on_disk(book.path)) == paths


def test_a_label_that_could_not_be_written_is_not_taken_as_saved(book, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    label(book, "kind00/0.png", "cat")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UnsavedError, match="No space"):
        label(book, "kind00/1.png", "dog")
    assert list(book.current.rows) == list(on_disk(book.path)) == ["kind00/0.png"]


def test_other_labels_are_copied_in_where_the_table_has_none(photos, tmp_path):
    table = helpers.write_labels(tmp_path / "labels.csv", [("kind00/0.png", "mine")])
    open_book(table, scan(photos), [helpers.true_labels(tmp_path / "more.csv", photos, 1)], [])
    assert list(on_disk(table).values()) == ["mine", "kind04", "kind09", "kind14"]
    with pytest.raises(UldaError, match="table of classes"):
        open_book(table, scan(photos), [], ["wet"])


def test_only_one_app_has_a_table(tmp_path):
    table = tmp_path / "labels.csv"
    with claimed(table), pytest.raises(UldaError, match="Another labelling app"), claimed(table):
        pass
