"""No label is lost, whatever a spreadsheet does to the table and whenever it saves."""

import random
import re
import subprocess

import pytest

from tests.helpers import read_rows, true_labels, write_labels
from tests.record.people import A, B, C, D, E, Spreadsheet, labels, on_disk, origins
from ulda_jax import Project, UldaError, UldaWarning
from ulda_jax.images.folders import find_images
from ulda_jax.importers.autoformat import reformatted
from ulda_jax.record import kept_table
from ulda_jax.record.files import history_path

pytestmark = pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")


def test_an_old_copy_saved_while_nothing_runs_loses_nothing_and_says_so(start, table):
    start().label({A: "cat", B: "cat"})
    sheet = Spreadsheet(table)
    start().label({A: "dog", C: "dog"})
    sheet.save({B: "eel"})
    with pytest.warns(UldaWarning, match="older copy.*2 later answers"):
        assert labels(start()) == on_disk(table) == {A: "dog", B: "eel", C: "dog"}


@pytest.mark.parametrize("stamped", [False, True])
def test_an_old_copy_without_stamps_overwrites_nothing(start, table, stamped):
    write_labels(table, [(A, "cat"), (B, "cat")])
    sheet = Spreadsheet(table)
    if stamped:
        start()
        sheet = Spreadsheet(table).drop("ulda_event")
    start().label({A: "dog", C: "dog"})
    sheet.save({B: "eel", D: "eel"})
    project = start()
    assert labels(project) == {A: "dog", C: "dog", D: "eel"}
    assert sorted(project.disputes()[B].values()) == ["cat", "eel"]


@pytest.mark.parametrize("seed", range(5))
def test_the_last_word_on_each_image_stands_in_any_order_of_saves_and_restarts(
    start, table, photos, seed
):
    dice, paths = random.Random(seed), [entry.name for entry in find_images(photos)[:8]]
    project, expected = start(), dict.fromkeys(paths, "first")
    project.label(expected)
    sheet = Spreadsheet(table)
    for step in range(30):
        path, name = dice.choice(paths), f"class{step}"
        dice.choice([project.label, sheet.save])({path: name})
        expected[path] = name
        if dice.random() < 0.3:
            sheet.save()
        project = start() if dice.random() < 0.3 else project
        project.record.refresh()
        assert on_disk(table) == expected
        sheet = Spreadsheet(table) if dice.random() < 0.2 else sheet


def test_a_cell_that_is_edited_again_and_again_is_as_last_saved(start, table):
    (project := start()).label({A: "cat", B: "cat"})
    sheet = Spreadsheet(table)
    for value in ["dog", "eel", "", "dog"]:
        sheet.save({A: value, C: value or "fox"})
        assert (labels(project).get(A, ""), labels(project)[C]) == (value, value or "fox")


def test_tags_merge_cell_by_cell(start, table):
    (project := start(tags=["wet", "torn"])).label({A: {"wet": True, "torn": True}})
    sheet = Spreadsheet(table)
    project.label({A: {"wet": False}})
    sheet.save({A: "no"}, "torn")
    assert project.answers().marks(A) == {"wet": False, "torn": False}


def test_deleting_a_tags_column_in_an_old_copy_spares_its_later_answers(start, table):
    (project := start(tags=["wet", "torn"])).label({A: {"wet": True, "torn": True}})
    sheet = Spreadsheet(table)
    project.label({B: {"torn": True}})
    sheet.drop("torn").save()
    project.record.refresh()
    assert (on_disk(table, "wet"), on_disk(table, "torn")) == ({A: "yes"}, {B: "yes"})
    assert start().answers().marks(B) == {"torn": True}


def test_a_renamed_tag_keeps_its_column_and_never_comes_back(start, table):
    (project := start(tags=["wet", "torn"])).label({A: {"wet": True}, B: {"wet": True}})
    sheet = Spreadsheet(table)
    project.rename("wet", "damp")
    assert Spreadsheet(table).header == ["path", "damp", "torn", "ulda_event"]
    sheet.save({B: "no"}, "wet")
    assert start(tags=["wet", "torn"]).answers().tags == ["damp", "torn"]
    assert on_disk(table, "damp") == {A: "yes", B: "no"}
    sheet.drop("ulda_event").save()
    assert start().answers().tags == ["damp", "torn"]


def test_a_renamed_class_takes_old_copies_along_and_frees_its_name(start, table):
    (project := start()).label({A: "cat", B: "dog", C: "dog"})
    sheet = Spreadsheet(table)
    project.rename("cat", "lynx")
    sheet.save({B: "cat"})
    project.label({D: "cat"})
    assert labels(start()) == on_disk(table) == {A: "lynx", B: "lynx", C: "dog", D: "cat"}
    project.rename("dog", "lynx")
    assert labels(project)[C] == "lynx"
    project.undo()
    assert labels(project)[C] == "dog"
    with pytest.raises(UldaError, match="no class named 'eel'"):
        project.rename("eel", "cat")


def test_undo_takes_back_whole_actions_after_a_restart_and_only_ones_own(start, table):
    start().label({A: "cat"})
    start().label({A: "dog", B: "dog"})
    start().accept({C: "dog", D: "dog"})
    start(labeller="ben").label({E: "eel"})
    for left in [{A: "dog", B: "dog"}, {A: "cat"}, {}]:
        start().undo()
        assert on_disk(table) == left | {E: "eel"}
    with pytest.raises(UldaError, match="ana has done nothing"):
        start().undo()


def test_a_label_that_waited_does_not_overwrite_a_later_one(start):
    (project := start()).label({A: "cat", B: "cat"})
    seen = project.record.history.version
    project.label({A: "dog"})
    start(labeller="ben").label({B: "dog"})
    with project.action(age=60, seen=seen):
        project.label({A: "eel", B: "eel", C: "eel"})
    assert labels(start()) == labels(project) == {A: "dog", C: "eel"}
    assert project.disputes() == {B: {"ana": "eel", "ben": "dog"}}


def test_a_repaired_path_keeps_its_label_and_its_origin(start, table):
    (project := start()).accept({A: "cat"})
    project.label({B: "dog", C: "dog"})
    sheet = Spreadsheet(table)
    sheet.row(A)["path"] = D
    for _ in range(2):
        sheet.save()
        assert labels(project) == on_disk(table) == {D: "cat", B: "dog", C: "dog"}
    assert (origins(project)[D], project.record.notices) == ("accepted", {})


def test_the_rows_that_changed_last_can_be_deleted_and_put_back(start, table):
    (project := start()).label({A: "cat", B: "dog"})
    project.accept({C: "dog", D: "dog"})
    sheet = Spreadsheet(table)
    sheet.save({B: "eel"})
    project.record.refresh()
    sheet.delete(B, C, D).save()
    assert labels(project) == labels(start()) == on_disk(table) == {A: "cat"}
    notice = project.record.notices["erased"]
    assert "without 3 of its answers" in notice.text
    project.label({D: "fox"})
    project.undo(action=notice.batch)
    sheet.save()
    assert labels(project) == {A: "cat", B: "eel", C: "dog", D: "fox"}
    assert origins(start())[C] == "accepted"


def test_a_row_that_is_typed_again_after_its_deletion_counts(start, table):
    write_labels(table, [(A, "cat"), (B, "dog")])
    project = start()
    Spreadsheet(table).delete(A).save()
    assert labels(project) == {B: "dog"}
    Spreadsheet(table).save({A: "cat"})
    assert labels(project) == {A: "cat", B: "dog"}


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
    (project := start()).label({A: ours, B: "other"})
    Spreadsheet(table).save({A: saved, C: saved})
    project.record.refresh()
    assert on_disk(table) == {A: ours, B: "other", C: ours}


@pytest.mark.parametrize(
    "pair",
    [("7", "007"), ("1-2", "2-1"), ("2024-01-02", "2024-02-01"), ("1", "1-2-3"), ("5", "5%")],
)
def test_an_edit_between_like_names_is_an_edit(pair):
    assert not reformatted(*pair)


@pytest.mark.slow
def test_a_round_trip_through_libreoffice_changes_no_label(start, table, photos, tmp_path):
    names = "007|1e3|1.10|true|=1+1|2024-01-02|1/2|50%|NA|猫|a, b|-".split("|")  # noqa: SIM905
    given = dict(zip((entry.name for entry in find_images(photos)), names, strict=False))
    start().label(given)
    office = ["soffice", f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"]
    reading = "--infilter=CSV:44,34,76,1,,1033,false,true"  # and detect dates and the like
    subprocess.run([*office, reading, "--convert-to", "xlsx", table.name], cwd=tmp_path, check=True)
    start().label(later := {"kind14/9.png": "007"})
    writing = "csv:Text - txt - csv (StarCalc):44,34,76"
    subprocess.run([*office, "--convert-to", writing, "labels.xlsx"], cwd=tmp_path, check=True)
    assert on_disk(table)[A] == "7"
    assert labels(start()) == given | later


def test_a_table_without_its_history_is_complete_in_itself(start, table):
    (project := start()).label({A: "cat"})
    project.accept({B: "cat", C: "cat"})
    start(audit={D: "cat"})
    history_path(table).unlink()
    Spreadsheet(table).save({C: "dog"})
    expected = {A: "typed", B: "accepted", C: "typed", D: "audit"}
    project = start(labeller="ben")
    assert origins(project) == expected
    assert project.answers().events[A].labeller == "ana"


def test_an_audit_stays_one_when_its_column_is_deleted(start, table):
    start().label({A: "cat"})
    start(audit={B: "dog", C: "dog"})
    Spreadsheet(table).drop("audit").save()
    assert origins(start()) == {A: "typed", B: "audit", C: "audit"}


def test_a_broken_table_is_left_alone_and_a_deleted_one_comes_back(start, table):
    (project := start()).label({A: "cat"})
    table.write_bytes(broken := f"path,label\n{A},chaté\n".encode("cp1252"))
    project.label({B: "dog"})
    assert table.read_bytes() == broken
    assert "CSV UTF-8" in project.record.problem
    table.unlink()
    project.record.refresh()
    assert (on_disk(table), project.record.problem) == ({A: "cat", B: "dog"}, "")


def test_the_owners_title_columns_separator_and_link_are_kept(start, table, tmp_path):
    (real := tmp_path / "real.csv").write_text(
        "Plate 4\nNotes;File name;Class\nblurred;kind00\\0.png;cat\n"
    )
    table.symlink_to(real)
    (project := start()).label({B: "=dog", C: "dog"})
    project.undo([A, C])
    assert table.is_symlink()
    assert [line.rsplit(";", 1)[0] for line in real.read_text().splitlines()] == [
        "Plate 4",
        "Notes;File name;Class",
        "blurred;kind00\\0.png;",
        ";kind00/1.png;'=dog",
    ]


@pytest.mark.parametrize("note", ["sharp", "on two\nlines", 'a 5" rule'])
def test_only_the_lines_that_changed_are_parsed_unless_a_cell_has_several(
    start, table, monkeypatch, note
):
    table.write_text(f"path,label,notes\n{A},cat,dim\n{B},cat,\n{C},cat,\n{D},,later\n")
    project, sheet = start(), Spreadsheet(table)
    project.label({E: "eel"})
    if "\n" not in note:
        monkeypatch.setattr(kept_table, "read_source", None)
    sheet.rows.reverse()
    sheet.row(B)["notes"] = note
    sheet.delete(C).save({B: "dog"})
    assert labels(project) == {A: "cat", B: "dog", E: "eel"}
    assert project.columns == {"notes": {A: "dim", B: note, D: "later"}}
    assert [row["path"] for row in read_rows(table)] == [D, B, A, E]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\r\n", "\n").rstrip(),
        lambda text: text.replace("\r\n", "\r"),
        lambda text: text.replace("\r\n", "\n", 2),
        lambda text: "\ufeff" + text + "\r\n,,\r\n",
        lambda text: text.replace(",", ";"),
        lambda text: text.replace("\r\n", ",,\r\n"),
        lambda text: text.replace("dog", ' "dog" '),
        lambda text: re.sub(r"[^,\r\n]+", r'"\g<0>"', text),
    ],
)
def test_an_edit_is_found_however_the_table_is_saved(start, table, resave):
    (project := start()).label({A: "cat", B: "eel", C: "cat"})
    text = table.read_bytes().decode()
    project.label({D: "cat"})
    table.write_bytes(resave(text.replace("eel", "dog")).encode())
    assert labels(project) == labels(start()) == {A: "cat", B: "dog", C: "cat", D: "cat"}


def test_a_table_is_read_by_the_column_that_its_history_follows(start, table):
    table.write_text(f"path,Tier,species\n{A},cat,felis\n")
    start(label_column="Tier").label({B: "dog"})
    assert labels(start()) == {A: "cat", B: "dog"}
    with pytest.raises(UldaError, match="follows its column Tier"):
        start(label_column="species")


def test_reading_writes_nothing_and_the_history_only_grows(start, table, photos, model):
    before = write_labels(table, [(A, "cat"), (B, "dog")]).read_bytes()
    assert labels(Project(photos, table, model=model)) == {A: "cat", B: "dog"}
    assert (table.read_bytes(), sorted(table.parent.iterdir())) == (before, [table, photos])
    first = history_path(start().record.path).read_bytes()
    start()
    assert history_path(table).read_bytes() == first
    start().rename("cat", "eel")
    assert history_path(table).read_bytes().startswith(first)


def test_a_table_with_no_history_is_as_it_was_last_saved(table, photos, model):
    project = Project(photos, write_labels(table, [(A, "cat"), (B, "dog")]), model=model)
    write_labels(table, [(A, "eel")])
    assert (labels(project), project.disputes()) == ({A: "eel"}, {})


def test_other_labels_are_copied_in_once(start, table, photos, tmp_path):
    more = true_labels(tmp_path / "more.csv", photos, 1)
    start(more).label({A: "mine"})
    start(more)
    assert list(on_disk(table).values()) == ["mine", "kind04", "kind09", "kind14"]
    with pytest.raises(UldaError, match="takes no tag"):
        start(tags=["wet"])


def test_two_spellings_are_one_class_unless_the_app_made_both(start, table):
    (project := start()).label({A: "Cat", B: "cat", C: "roe deer"}, exact=True)
    Spreadsheet(table).save({D: "Roe_deer"})
    with pytest.warns(UldaWarning, match="'Roe_deer' as 'roe deer'"):
        project.record.refresh()
    assert list(on_disk(table).values()) == ["Cat", "cat", "roe deer", "roe deer"]
    Spreadsheet(table).save({C: "Roe deer", D: "Roe deer"})
    assert list(labels(project).values()) == ["Cat", "cat", "Roe deer", "Roe deer"]
