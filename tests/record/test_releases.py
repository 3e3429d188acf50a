"""What earlier releases stored opens whole."""

import shutil

import pytest

from tests.helpers import SAMPLES, read_rows
from tests.record.people import A, B, C, D, E, F, Spreadsheet, labels, on_disk, origins, swap
from ulda_jax.record.files import history_path

pytestmark = pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")


@pytest.fixture
def sample(table):
    def copy(name, history=True):
        shutil.copy(SAMPLES / f"{name}.csv", table)
        if history:
            shutil.copy(SAMPLES / f"{name}.csv.history.jsonl", history_path(table))

    return copy


def drawn(project):
    return {name for draw in project.record.draws() for name in draw.names}


def test_a_table_from_before_there_were_histories(start, sample):
    sample("app_labels_v1", history=False)
    for project in (start(), start()):
        assert labels(project) == {A: "Cat", B: "cat", E: "Cat"}
        assert (project.answers().skipped, drawn(project)) == ({C}, {E, F})
        assert project.record.standing.keys == {"Cat": "1", "cat": "2"}


@pytest.mark.parametrize("history", [True, False])
def test_version_1_with_each_origin_a_deletion_and_an_edit(start, sample, history):
    sample("labels_v1", history)
    for project in (start(), start()):
        assert labels(project) == {A: "dog", B: "cat", C: "cat", E: "dog"}
        assert not project.record.notices
        assert [origins(project)[x] for x in (A, B, C, E)] == [
            *("typed", "accepted", "imported", "audit")
        ]
        assert (drawn(project), project.record.standing.keys["dog"]) == ({E, F}, "1")


def test_version_1_keeps_its_past_and_its_labeller_and_now_follows_pictures(start, sample, photos):
    sample("labels_v1")
    start().undo([A, D])
    swap(photos / A, photos / D)
    project = start(labeller="ben")
    assert labels(project) == {D: "007", A: "x", B: "cat", C: "cat", E: "dog"}
    assert {event.labeller for event in project.answers().events.values()} == {"ana"}


def test_version_1_needs_no_table_and_merges_an_old_copy_of_it(start, sample, table):
    sample("labels_v1")
    sheet = Spreadsheet(table)
    table.unlink()
    start().label({A: "eel", D: "eel"})
    sheet.delete(B).save({C: "fox"})
    assert labels(start()) == on_disk(table) == {A: "eel", C: "fox", D: "eel", E: "dog"}


@pytest.mark.parametrize("history", [True, False])
def test_version_1_with_an_audit_of_labelled_images_and_a_renamed_class(start, sample, history):
    sample("audit_v1", history)
    for project in (start(), start()):
        # The audit corrects what was accepted. Where it differs from a label, both are kept.
        assert labels(project) == {A: "lynx", C: "lynx"}
        assert sorted(project.disputes()[B].values()) == ["dog", "lynx"]
        assert (project.answers().skipped, "kind00/4.png" in drawn(project)) == ({D}, True)
        assert project.record.standing.keys == {"lynx": "3", "dog": "1"}
        assert any(head.confirmed for head in project.record.standing.heads(B)) == history


def test_version_1_with_tags(start, sample, table):
    sample("tags_v1")
    for answers in (start().answers(), start().answers()):
        assert answers.tags == ["damp", "torn", "unused"]
        assert answers.matrix()[:, :2].tolist() == [[1, 0], [1, 1]]
        assert list(answers.events[A].accepted) == ["tag:damp"]
    assert list(read_rows(table)[0]) == ["path", "damp", "torn", "unused", "ulda_event"]


def test_version_2(start, sample, photos, table):
    sample("labels_v2")
    project = start()
    assert table.read_bytes() == (SAMPLES / "labels_v2.csv").read_bytes()
    assert labels(project) == {A: "lynx", C: "lynx", "kind04/8.png": "owl"}
    assert project.disputes() == {B: {"ana": "dog", "ben": "fox"}}
    assert (origins(project)[C], len(drawn(project))) == ("accepted", 2)
    project.undo([D])
    assert labels(project)[D] == "dog"
