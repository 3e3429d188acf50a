"""The three-way merge of a saved table: between its version, its rows, and what stands now."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from ulda_jax.importers.autoformat import reformatted
from ulda_jax.importers.cells import LABEL, Cells, answered, checksum
from ulda_jax.importers.sources import Statement
from ulda_jax.record.events import Event
from ulda_jax.record.stamps import Stamp
from ulda_jax.record.standing import Row

Version = Mapping[str, Row]
"""The rows of one version of the table, by each of the events that they show."""


class Case(Enum):
    UNCHANGED = auto()  # as in its version, so a later answer stands
    EDITED = auto()
    DELETED = auto()  # absent, though every version that the table names had it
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
    base: Row | None = None  # the row in its version. If absent, the row now, or the part deleted


def merge(
    saved: Sequence[SavedRow],
    versions: Mapping[str, Version],
    now: Iterable[tuple[str, Row]],
    editor: str,
) -> Iterator[Verdict]:
    """Say what each row means, present or absent. It changes nothing.

    Args:
        saved: The table's rows.
        versions: Those that they name and the history has.
        now: The rows that stand, each with its picture's name.
        editor: Who saved the table.
    """
    present, replaced = set[str](), set[str]()
    for row in saved:
        stamp, cells = row.stamp, row.statement.cells
        if not (stamp and (base := versions.get(stamp.version, {}).get(stamp.event))):
            replaced.add(row.name)  # its own row may only have lost its stamp
            yield Verdict(Case.ELSEWHERE, row.name, row)
            continue
        present.update(head.id for head in base.heads)
        same = stamp.cells == checksum(cells) or not changes(base.event.cells, cells)
        yield Verdict(Case.UNCHANGED if same else Case.EDITED, row.name, row, base)

    def was_deleted(head: Event) -> bool:
        """An edit that an earlier save of this copy made goes with its row."""
        is_edit = head.source in versions and head.labeller == editor and head.cells is not None
        shown = head.row[0] if is_edit else head.id
        return shown not in present and all(shown in rows for rows in versions.values())

    names = {row.name for row in saved}
    for name, (event, heads) in now:
        if event.cells is None or name in replaced or any(x.id in present for x in heads):
            continue
        if versions and (deleted := list(filter(was_deleted, heads))):
            yield Verdict(Case.DELETED, name, base=Row(event, deleted))
        elif name not in names and answered(event.cells):
            yield Verdict(Case.PUT_BACK, name, base=Row(event, heads))


def changes(base: Cells | None, saved: Cells) -> dict[str, str]:
    """The cells that a person changed, and not a spreadsheet by itself. Empty ones were cleared."""
    base = base or {}
    differing = {c: saved.get(c, "") for c in {**base, **saved} if base.get(c) != saved.get(c)}
    if LABEL in base and reformatted(base[LABEL], saved.get(LABEL, "")):
        differing.pop(LABEL, None)
    return differing
