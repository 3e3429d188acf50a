"""The five cases of the three-way merge, with no files."""

import pytest

from ulda_jax.importers.sources import Statement
from ulda_jax.record.events import Event, Picture
from ulda_jax.record.merge import Case, SavedRow, merge
from ulda_jax.record.stamps import stamp
from ulda_jax.record.standing import Row


def answer(path, label):
    event = Event(f"{path} {label}", Picture(path), {"label": label}, "typed", "ana", "")
    return Row(event, [event])


A, B, C, LATER_A = answer("a", "007"), answer("b", "dog"), answer("c", "eel"), answer("a", "fox")
VERSIONS = {"old": [A, B], "new": [LATER_A, B, C]}


def saved(row, version, label=None):
    path, cells = row.event.path, {"label": label} if label else row.event.cells
    return SavedRow(
        path, Statement(path, cells, ""), version and stamp(row.event, version, "", path)
    )


@pytest.mark.parametrize(
    ("rows", "cases"),
    [
        ([saved(A, "old"), saved(B, "old")], "UNCHANGED UNCHANGED PUT_BACK"),
        ([saved(A, "old", "7"), saved(B, "old", "cat")], "UNCHANGED EDITED PUT_BACK"),
        ([saved(A, "old")], "UNCHANGED DELETED PUT_BACK"),
        ([saved(B, "old")], "PUT_BACK UNCHANGED PUT_BACK"),
        ([saved(B, "new")], "DELETED UNCHANGED DELETED"),
        ([saved(LATER_A, "new"), saved(B, "old")], "UNCHANGED UNCHANGED PUT_BACK"),
        ([saved(A, "theirs", "cat")], "ELSEWHERE PUT_BACK PUT_BACK"),
        ([saved(B, "new"), saved(C, None, "cat")], "DELETED UNCHANGED ELSEWHERE"),
        ([], "PUT_BACK PUT_BACK PUT_BACK"),
    ],
)
def test_each_row_is_one_of_five_cases(rows, cases):
    named = {row.stamp.version for row in rows if row.stamp} & VERSIONS.keys()
    versions = {name: {row.event.id: row for row in VERSIONS[name]} for name in named}
    verdicts = merge(rows, versions, [(row.event.path, row) for row in VERSIONS["new"]], "ana")
    found = sorted((verdict.name, verdict.case) for verdict in verdicts)
    assert found == [(path, Case[case]) for path, case in zip("abc", cases.split(), strict=True)]
