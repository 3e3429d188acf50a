"""The labels as a page holds them. After the first time, it gets only what has changed."""

import threading
from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import chain, compress, islice, repeat, takewhile, zip_longest
from operator import is_not
from typing import Any

from ulda_jax.images.reports import counted
from ulda_jax.importers.cells import AUDIT, LABEL, TAG, answered
from ulda_jax.labelling.snapshot import Snapshot
from ulda_jax.project import Project

_TAG_KEYS = "123456789"
_MOST_ACTIONS = 20  # that a page can undo without waiting for a reply

Row = dict[str, Any]
"""`static/table.js` describes it."""


class _Revised:
    """Values by name, each with the revision in which it last changed."""

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self._revisions: dict[str, int] = {}  # the latest last

    def set(self, name: str, value: Any, revision: int) -> None:
        if name not in self.values or self.values[name] != value:
            self._revisions.pop(name, None)
            self.values[name], self._revisions[name] = value, revision

    def since(self, known: int) -> list[tuple[str, Any]]:
        later = takewhile(lambda pair: pair[1] > known, reversed(self._revisions.items()))
        return [(name, self.values[name]) for name, _ in later][::-1]


class PageTable:
    """Follows a project's answers at the cost of what changes. Any thread may call it."""

    def __init__(self) -> None:
        self.missing: list[str] = []  # the answered pictures that are gone
        self._lock, self._revision = threading.Lock(), 0
        self._snapshot: Snapshot | None = None
        self._rows, self._summary = _Revised(), _Revised()
        self._tally = Counter[str]()
        self._members = defaultdict[str, dict[str, None]](dict)  # of each class or tag, in order

    def since(self, project: Project, known: int) -> dict[str, Any] | None:
        """What a page lacks that has the revision `known`, if anything. At first it has 0."""
        with self._lock:
            if (snapshot := project.snapshot()) is not self._snapshot:
                self._revision += 1
                for name in self._changed(project, snapshot):
                    self._set_row(name, _row(snapshot, name))
                for field, value in self._summarise(project, snapshot).items():
                    self._summary.set(field, value, self._revision)
                self._snapshot = snapshot
            if known == self._revision:
                return None
            changes = {"revision": self._revision, "rows": self._rows.since(known)}
            return changes | dict(self._summary.since(known))

    def _changed(self, project: Project, snapshot: Snapshot) -> list[str]:
        last = self._snapshot
        names = _differing(last.standing.rows if last else {}, snapshot.standing.rows)
        there, same_folder = snapshot.images.by_name, last and last.locator is snapshot.locator
        if not same_folder:
            held = self._rows.values.items()
            names += [name for name, row in held if row and ("absent" in row) == (name in there)]
        if not (same_folder and all(name in there for name in names)):
            self.missing = project.record.missing()
        return names

    def _set_row(self, name: str, row: Row) -> None:
        old = self._rows.values.get(name, {})
        self._tally[_kind(old)] -= 1
        self._tally[_kind(row)] += 1
        for each in _classes(old):
            del self._members[each][name]
        for each in _classes(row):
            self._members[each][name] = None
        self._rows.set(name, row, self._revision)

    def _summarise(self, project: Project, snapshot: Snapshot) -> dict[str, Any]:
        standing, audit = snapshot.standing, self._audit(snapshot)
        with (record := project.record).lock:
            latest = list(islice(record.history.actions(record.labeller), _MOST_ACTIONS))
        return {
            "version": standing.version,
            "tags": standing.tags,
            "classes": [self._class(snapshot, *pair) for pair in _keys(snapshot).items()],
            "tally": {x: self._tally[x] for x in ("labelled", "accepted", "audited", "disputed")},
            "audit": audit,
            "pictures": dict(zip(audit, snapshot.locator.digests(audit), strict=True)),
            "actions": [_action(batch) for batch in reversed(latest)],
        }

    def _class(self, snapshot: Snapshot, name: str, key: str) -> dict[str, Any]:
        standing, members = snapshot.standing, self._members[name]
        count = len(members) if standing.tags else standing.counts[name]
        example = next((path for path in members if path in snapshot.images.by_name), None)
        return {"name": name, "key": key, "count": count, "example": example}

    def _audit(self, snapshot: Snapshot) -> list[str]:
        """The images that it asks for, less those that a person has answered outside it."""
        earlier = [name for one in snapshot.draws[:-1] for name in one.names[: one.reached]]
        latest = snapshot.draws[-1].names if snapshot.draws else []
        there = (x for x in dict.fromkeys([*earlier, *latest]) if x in snapshot.images.by_name)
        rows = self._rows.values
        return [x for x in there if "audit" in rows.get(x, ()) or not snapshot.is_checked(x)]


def _differing(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    """An answer leaves the other rows as the same objects, in order. So few need comparing."""
    replaced = compress(new, map(is_not, new.values(), chain(old.values(), repeat(None))))
    names = [name for name in replaced if old.get(name) != new[name]]
    if len(old) + sum(name not in old for name in names) > len(new):
        names += old.keys() - new.keys()
    return names


def _row(snapshot: Snapshot, name: str) -> Row:
    standing, row = snapshot.standing, Row()
    if event := standing.event(name):
        row["cells"] = event.cells
        if event.accepted:
            row["accepted"] = event.accepted
    elif len(standing.rows.get(name, ())) > 1:
        row["dispute"] = {who: said.cells for who, said in standing.disputes[name].items()}
    for head in standing.heads(name):
        if head.origin == AUDIT and head.cells:
            row["audit"] = {c: text for c, text in head.cells.items() if c not in head.accepted}
    if row and name not in snapshot.images.by_name:
        row["absent"] = True
    return row


def _kind(row: Row) -> str:
    if "dispute" in row:
        return "disputed"
    if "accepted" in row:
        return "accepted"
    if answered(row.get("audit")):
        return "audited"
    return "labelled" if answered(row.get("cells")) else ""


def _classes(row: Row) -> list[str]:
    """Its class, or the tags that it has."""
    if LABEL in (cells := row.get("cells", {})):
        return [cells[LABEL]]
    return [c.removeprefix(TAG) for c, text in answered(cells).items() if text == "yes"]


def _keys(snapshot: Snapshot) -> dict[str, str]:
    standing, tags = snapshot.standing, snapshot.standing.tags
    return dict(zip_longest(tags, _TAG_KEYS[: len(tags)], fillvalue="")) or standing.keys


def _action(batch: Any) -> dict[str, Any]:
    path = batch.events[0].path if len(batch.events) == 1 else None
    what = " to ".join(batch.rename) or path or counted(len(batch.events), "image")
    return {"id": batch.id, "said": f"{batch.action} ({what}).", "path": path}
