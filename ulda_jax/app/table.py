"""The labels as a page holds them. After the first time, it gets only the rows that changed."""

import hashlib
import secrets
import threading
from itertools import islice
from typing import Any

from ulda_jax.images.reports import counted
from ulda_jax.importers.cells import AUDIT, LABEL, TAG, answered
from ulda_jax.labelling.snapshot import Snapshot
from ulda_jax.project import Project

_MOST_REVISIONS, _MOST_ACTIONS = 8, 100


class Revisions:
    """Any thread may call it."""

    def __init__(self) -> None:
        self._lock, self._start = threading.Lock(), secrets.token_hex(4)
        self._kept: dict[int, Any] = {0: {}}  # the rows of the latest few
        self._snapshot: Snapshot | None = None
        self._summary: dict[str, Any] = {}

    @property
    def missing(self) -> list[str]:
        return self._summary.get("missing", [])

    def since(self, project: Project, start: str, known: int) -> dict[str, Any] | None:
        """What a page lacks that has revision `known` from the app's `start`, if anything."""
        with self._lock:
            if (snapshot := project.snapshot()) is not self._snapshot:
                self._snapshot, self._summary = snapshot, _summary(project, snapshot)
                latest = list(self._kept.items())[-_MOST_REVISIONS:]
                self._kept = dict(latest) | {latest[-1][0] + 1: snapshot.standing.rows}
            before = self._kept.get(known) if start == self._start else None
            revision, summary = max(self._kept), self._summary
        if before is (now := snapshot.standing.rows) and known == revision:
            return None
        old = before or {}
        names = [
            name
            for name, rows in now.items()
            if old.get(name) is not rows and old.get(name) != rows
        ]
        rows = [(name, _row(snapshot, name)) for name in (*names, *(old.keys() - now.keys()))]
        return {
            "start": self._start,
            "revision": revision,
            "whole": before is None,
            "rows": rows,
        } | summary


def _row(snapshot: Snapshot, name: str) -> dict[str, Any]:
    standing = snapshot.standing
    row: dict[str, Any] = {}
    if event := standing.event(name):
        row = {"cells": event.cells} | ({"accepted": event.accepted} if event.accepted else {})
    elif len(standing.rows.get(name, ())) > 1:
        row = {"dispute": {who: e.cells for who, e in standing.disputes[name].items()}}
    for head in standing.heads(name):
        if head.origin == AUDIT and head.cells:
            row["audit"] = {c: text for c, text in head.cells.items() if c not in head.accepted}
    return row


def _summary(project: Project, snapshot: Snapshot) -> dict[str, Any]:
    standing, there = snapshot.standing, snapshot.images.by_name
    tally, examples, having = (
        {"labelled": 0, "accepted": 0, "audited": 0},
        dict[str, str](),
        dict.fromkeys(standing.tags, 0),
    )
    for name, event in standing.events.items():
        if (cells := event.cells or {}) and (LABEL in cells or answered(cells)):
            tally[
                "accepted" if event.accepted else "audited" if event.origin == AUDIT else "labelled"
            ] += 1
            present = (
                [cells[LABEL]]
                if LABEL in cells
                else [t for t in having if cells.get(TAG + t) == "yes"]
            )
            for each in present:
                if each not in examples and name in there:
                    examples[each] = name
                if having:
                    having[each] += 1
    keys = dict(zip(having, [*"123456789", *[""] * len(having)], strict=False)) or standing.keys
    counts = having or standing.counts
    asked = [
        name
        for one in snapshot.draws
        for name in one.names[: None if one is snapshot.draws[-1] else one.reached]
    ]
    audit = [
        name for name in dict.fromkeys(asked) if name in there and not snapshot.is_settled(name)
    ]
    with project.record.lock:
        actions = list(
            islice(project.record.history.actions(project.record.labeller), _MOST_ACTIONS)
        )
    return {
        "version": standing.version,
        "tags": standing.tags,
        "classes": [
            {"name": x, "key": keys[x], "count": counts[x], "example": examples.get(x)}
            for x in keys
        ],
        "tally": tally | {"disputed": len(standing.disputes)},
        "audit": audit,
        "pictures": dict(zip(audit, snapshot.locator.digests(audit), strict=True)),
        "actions": [_action(batch) for batch in reversed(actions)],
        "missing": project.record.missing(),
    }


def _action(batch: Any) -> dict[str, Any]:
    paths = [event.path for event in batch.events[:2]]
    what = " to ".join(batch.rename) or (
        paths[0] if len(paths) == 1 else counted(len(batch.events), "image")
    )
    return {
        "id": batch.id,
        "said": f"{batch.action} ({what}).",
        "path": paths[0] if len(paths) == 1 else None,
    }


def notices(project: Project, missing: list[str]) -> list[dict[str, str]]:
    """News for the user, each with an id by which it stays dismissed, and any action to undo."""
    found = {notice.text: notice.batch for notice in project.record.notices.values()}
    if skipped := project.features.unreadable:
        name, reason = next(iter(skipped.items()))
        found[f"{counted(len(skipped), 'file')} could not be read, such as {name} ({reason})."] = ""
    if missing:
        gone = f"{counted(len(missing), 'labelled image')}, such as {missing[0]}"
        found[f"The folder no longer has {gone}. Their rows are kept, and not fitted."] = ""
    return [
        {
            "id": hashlib.sha256(ascii(notice).encode()).hexdigest()[:16],
            "text": notice[0],
            "undo": notice[1],
        }
        for notice in found.items()
    ]
