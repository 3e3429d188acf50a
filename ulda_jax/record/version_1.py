"""Histories of version 1, whose events knew only a path. They are migrated as they are read."""

import hashlib
from typing import Any

from ulda_jax.importers.cells import AUDIT, LABEL, answered, checksum
from ulda_jax.record.events import IMPORT, Batch, Event, Picture


def migrated_id(old_id: str, path: str) -> str:
    """The same in every copy of a history, so that two such copies still merge."""
    return hashlib.sha256(ascii((old_id, path)).encode()).hexdigest()[:14]


class Migration:
    """Turns each event into a batch, in the order of the file."""

    def __init__(self, table: str) -> None:
        self._table = table
        self._latest: dict[tuple[str, bool], str] = {}  # an audit's answers stood apart
        self._keys: dict[tuple[str, bool], str] = {}
        self._previous: list[str] = []

    def batch(self, old: dict[str, Any], labeller: str) -> Batch:
        path, origin, cells = old["path"], old["origin"], old.get("cells")
        key = cells.pop("key", "") if cells else ""
        cells = answered(cells) or cells  # a skipped row could also be answered
        new_id, row = migrated_id(old["id"], path), (path, origin == AUDIT)
        source = old.get("source") or (self._table if old.get("edits") == "" else "")
        event = Event(
            new_id,
            Picture(path),
            cells,
            origin,
            labeller,
            old["time"],
            [self._latest[row]] if row in self._latest else (),
            old.get("accepted", ()),
            old.get("confirmed", False),
            source=source,
            row=(path, checksum(cells)) if source else (),
        )
        keys = {cells[LABEL]: key} if key and cells and LABEL in cells else {}
        batch = Batch(new_id, self._previous, IMPORT, labeller, old["time"], [event])
        self._keys.pop(row, None)
        if old.get("edits") and key in self._keys.values():
            keys = {}  # a row that was given another class in the table kept its old class's key
        self._keys[row] = key
        self._latest[row], self._previous = new_id, [new_id]
        return batch._replace(keys=keys)
