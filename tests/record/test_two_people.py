"""Two people's answers merge, and where they differ someone settles it."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.helpers import ROOT, read_rows, write_labels
from tests.record.people import A, B, C, D, E, Spreadsheet, labels, on_disk
from ulda_jax import UldaError, UldaWarning
from ulda_jax.images.folders import find_images
from ulda_jax.record.files import history_path

pytestmark = pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")


@pytest.fixture
def theirs(tmp_path):
    (tmp_path / "ben").mkdir()
    return tmp_path / "ben/labels.csv"


@pytest.fixture
def apart(start, table, theirs):
    """Ana has sent her table to Ben, and both have gone on."""
    start().label({A: "cat"})
    shutil.copy(table, theirs)
    start().label({B: "dog", D: "dog", E: "eel"})
    start(kept=theirs, labeller="ben").label({C: "cat", D: "fox", E: "eel"})


@pytest.mark.parametrize(
    "way", ["table", "history", "both", "replaces", "conflicted table", "conflicted history"]
)
@pytest.mark.usefixtures("apart")
def test_a_colleagues_answers_merge_however_they_come(start, table, theirs, way):
    given = {"table": [theirs], "both": [theirs], "history": [history_path(theirs)]}.get(way, [])
    if way == "table":
        history_path(theirs).unlink()
    elif way == "replaces":
        shutil.copy(theirs, table)
    elif way == "conflicted table":
        shutil.copy(theirs, table.with_name("labels (Ben's conflicted copy 2026-01-02).csv"))
    elif way == "conflicted history":
        aside = "labels.csv.history.sync-conflict-20260102-030405-ABCDEFG.jsonl"
        history_path(table).rename(table.with_name(aside))
        shutil.copy(history_path(theirs), history_path(table))
        shutil.copy(theirs, table)
    project, agreed = start(*given), {A: "cat", B: "dog", C: "cat", E: "eel"}
    assert labels(project) == agreed
    assert project.disputes() == start().disputes() == {D: {"ana": "dog", "ben": "fox"}}
    assert [project.answers().events[path].labeller for path in (B, C)] == ["ana", "ben"]
    assert sorted(row["label"] for row in read_rows(table) if row["path"] == D) == ["dog", "fox"]
    project.label({D: "fox"})
    assert labels(start(*given)) == on_disk(table) == agreed | {D: "fox"}


@pytest.mark.usefixtures("apart")
def test_a_dispute_is_settled_in_the_table_and_for_both_people(start, table, theirs):
    start(theirs)
    sheet = Spreadsheet(table)
    sheet.rows = [row for row in sheet.rows if row["label"] != "fox"]
    sheet.save()
    assert labels(start())[D] == "dog"
    assert labels(start(table, kept=theirs, labeller="ben")) == labels(start())


@pytest.mark.usefixtures("apart")
def test_a_history_brings_corrections_renamings_and_undoing(start, table, theirs):
    shutil.copy(theirs, early := theirs.with_name("early.csv"))
    start(early)
    (ben := start(kept=theirs, labeller="ben")).undo()
    ben.label({A: "lynx"})
    start().rename("dog", "wolf")
    assert labels(start(theirs)) == {A: "lynx", B: "wolf", D: "wolf", E: "eel"}


def test_a_table_that_a_colleague_edited_corrects_only_what_they_saw(start, table, theirs):
    (project := start()).label({A: "cat", B: "cat", C: "cat"})
    Spreadsheet(table).delete(C).save({A: "dog", B: "dog"}, to=theirs)
    project.label({B: "eel"})
    with pytest.warns(UldaWarning, match="disagrees with other answers about 1 image"):
        project = start(theirs)
    assert labels(project) == {A: "dog", C: "cat"}
    assert project.disputes() == {B: {"ana": "eel", "ben/labels.csv": "dog"}}


def test_a_table_that_comes_back_in_place_of_ours_loses_none_and_counts_them(
    start, table, theirs, photos
):
    first, *paths = (entry.name for entry in find_images(photos)[:31])
    (project := start()).label({first: "cat"})
    shutil.copy(table, theirs)
    project.label(ours := dict.fromkeys(paths[:15], "cat"))
    start(kept=theirs, labeller="ben").label(more := dict.fromkeys(paths[15:], "dog"))
    theirs.replace(table)
    assert labels(project) == on_disk(table) == {first: "cat"} | ours | more
    assert "15 later answers" in project.record.notices["restored"].text


def test_two_edits_of_one_version_do_not_overwrite_each_other(start, table, theirs):
    start().label({A: "cat", B: "cat"})
    start(table, kept=theirs, labeller="ben")
    sheet = Spreadsheet(table)
    Spreadsheet(theirs).save({A: "dog"})
    start(kept=theirs, labeller="ben")
    start(theirs)
    sheet.save({A: "eel"})
    assert start().disputes() == {A: {"ana": "eel", "ben": "dog"}}


def test_two_tables_of_one_name_are_two_people_and_their_dispute_stays_settled(start, tmp_path):
    given = []
    for name, label in [("north", "cat"), ("south", "dog")]:
        (tmp_path / name).mkdir()
        given.append(write_labels(tmp_path / name / "plain.csv", [(A, label)]))
    project = start(*given)
    assert project.disputes() == {A: {"north/plain.csv": "cat", "south/plain.csv": "dog"}}
    project.label({A: "eel"})
    assert labels(start(*given)) == {A: "eel"}


def test_a_history_that_is_not_there_is_refused_but_a_broken_conflicted_copy_is_not(start, table):
    with pytest.raises(UldaError, match="other.csv.history.jsonl do not exist"):
        start(table.with_name("other.csv.history.jsonl"))
    table.with_name("labels (conflicted copy).csv").write_bytes(b"\xff\xfe")
    with pytest.warns(UldaWarning, match="is not merged"):
        start().label({A: "cat"})
    assert on_disk(table) == {A: "cat"}


def test_two_programs_and_many_threads_lose_nothing(start, table, photos):
    paths, programs = [entry.name for entry in find_images(photos)], [start(), start()]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda i: programs[i % 2].label({paths[i]: "cat"}), range(40)))
    assert sorted(on_disk(table)) == paths


LABELLING = """
import sys
from ulda_jax.images.folders import scan
from ulda_jax.record.record import Record

folder = scan(sys.argv[1])
record = Record(folder, sys.argv[2], labeller=sys.argv[3])
print(flush=True)
input()
for entry in folder.entries[int(sys.argv[3]) :: 2]:
    with record.drafting("label") as draft:
        draft.answer(entry.name, {"label": entry.label}, "typed")
"""


@pytest.mark.slow
def test_two_processes_with_different_caches_lose_nothing(table, photos, tmp_path):
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", LABELLING, photos, table, half],
            env=os.environ | {"PYTHONPATH": str(ROOT), "XDG_CACHE_HOME": str(tmp_path / half)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        for half in "01"
    ]
    assert [process.stdout.readline() for process in processes] == [b"\n", b"\n"]
    for process in processes:
        process.stdin.write(b"\n")
    for process in processes:
        process.communicate(timeout=120)
    assert on_disk(table) == {entry.name: entry.label for entry in find_images(photos)}


def test_our_table_is_no_older_copy_for_lacking_a_colleagues_answers(start, tmp_path):
    start().label({A: "cat"})
    start(kept=(other := tmp_path / "other.csv"), labeller="ben").label({B: "dog"})
    project = start(other)
    assert (labels(project), project.record.notices) == ({A: "cat", B: "dog"}, {})
