"""The three-way merge of a saved table: between its version, its rows, and what stands now."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from ulda_jax.importers.autoformat import reformatted
from ulda_jax.importers.cells import LABEL, Cells, answered
from ulda_jax.importers.sources import Statement
from ulda_jax.record.stamps import Stamp, checksum
from ulda_jax.record.standing import Row

Version = Mapping[str, tuple[str, Row]]
"""The rows of one version of the table: by their event, each with its picture's name now."""


class Case(Enum):
    UNCHANGED = auto()  # as in its version, so a later answer stands
    EDITED = auto()
    DELETED = auto()  # absent, though the oldest version that the table names had it
    PUT_BACK = auto()  # absent from an old copy
    ELSEWHERE = auto()  # of no version that we had, so it overwrites nothing


class SavedRow(NamedTuple):
    name: str  # of its picture now
    statement: Statement
    stamp: Stamp | None  # None if it has none, or one that was written for another picture


class Verdict(NamedTuple):
    case: Case
    name: str
    saved: SavedRow | None = None
    base: Row | None = None  # what the row was in its version, or for PUT_BACK is now


def merge(
    saved: Sequence[SavedRow],
    versions: Sequence[str],
    rows_at: Callable[[str], Version],
    now: Version,
) -> Iterator[Verdict]:
    """Say what each row means, present or absent. It changes nothing.

    Args:
        saved: The table's rows.
        versions: Those that they name and the history has, the oldest first.
        rows_at: The rows of each of those versions.
        now: The rows that stand.
    """
    for row in saved:
        stamp, cells = row.stamp, row.statement.cells
        base = (
            rows_at(stamp.version).get(stamp.event) if stamp and stamp.version in versions else None
        )
        if not (stamp and base):
            yield Verdict(Case.ELSEWHERE, row.name, row)
        elif stamp.cells == checksum(cells) or not changes(base[1].event.cells, cells):
            yield Verdict(Case.UNCHANGED, row.name, row, base[1])
        else:
            yield Verdict(Case.EDITED, row.name, row, base[1])
    present = {row.stamp.event for row in saved if row.stamp}
    names, oldest = {row.name for row in saved}, rows_at(versions[0]) if versions else {}
    # A row that lost its stamp, or was answered again in another version, was not deleted.
    others = {row.name for row in saved if not row.stamp or row.stamp.event not in oldest}
    for event, (name, standing) in now.items():
        if event in present or standing.event.cells is None:
            continue
        if event in oldest and name not in others:
            yield Verdict(Case.DELETED, name, base=standing)
        elif name not in names and answered(standing.event.cells):
            yield Verdict(Case.PUT_BACK, name, base=standing)


def changes(base: Cells | None, saved: Cells) -> dict[str, str]:
    """The cells that a person changed, and not a spreadsheet by itself. Empty ones were cleared."""
    base = base or {}
    differing = {c: saved.get(c, "") for c in {**base, **saved} if base.get(c) != saved.get(c)}
    if LABEL in base and reformatted(base[LABEL], saved.get(LABEL, "")):
        differing.pop(LABEL, None)
    return differing
