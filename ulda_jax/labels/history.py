"""Every answer that was ever given, as events that are only ever appended."""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from ulda_jax._base.files import parse_versioned

FORMAT_VERSION = 1
SUGGESTED, TYPED, ACCEPTED, AUDIT, IMPORTED = ORIGINS = (
    "suggested",
    "typed",
    "accepted",
    "audit",
    "imported",
)
LABEL, SKIPPED, KEY, TAG = "label", "skipped", "key", "tag:"

Cells = Mapping[str, str]
"""An answer: its `label`, or yes or no for each `tag:NAME`; `skipped`; and its class's `key`."""


def answered(cells: Cells | None) -> dict[str, str]:
    """The cells that say what an image shows."""
    return {c: text for c, text in (cells or {}).items() if text and c not in (SKIPPED, KEY)}


class Key(NamedTuple):
    """An image has one row as a label, and another if the audit holds it too."""

    path: str
    audit: bool = False


class Event(NamedTuple):
    """The whole answer for an image from this moment on. `docs/formats.md` lists the fields."""

    id: str
    time: str
    path: str
    origin: str
    cells: Cells | None  # None takes the row away
    accepted: tuple[str, ...] = ()  # the cells that are predictions, which the user let stand
    confirmed: bool = False  # the user looked again, and it stands
    source: str | None = None  # the name of the other table or folder that it came from
    edits: str | None = None  # for a row of the saved table: the event that the row named
    saved: Cells | None = None  # and what the row held


class History:
    """The events in order, looked up by the image that `name_of` finds for their path."""

    def __init__(self, events: Iterable[Event] = (), name_of: Callable[[str], str] = str) -> None:
        self.events: list[Event] = []
        self.by_key: dict[Key, list[Event]] = {}
        self.numbers: dict[str, int] = {}  # by id, from 1
        self.name_of = name_of
        for event in events:
            self._append(event)

    def key_of(self, event: Event) -> Key:
        return Key(self.name_of(event.path), event.origin == AUDIT)

    def named(self, event_id: str) -> Event | None:
        return self.events[self.numbers[event_id] - 1] if event_id in self.numbers else None

    def latest(self, key: Key) -> Event | None:
        return self.by_key[key][-1] if key in self.by_key else None

    def standing(self) -> Iterator[tuple[Key, Event]]:
        """The latest event of each row that has not been taken away."""
        return ((key, last) for key, (*_, last) in self.by_key.items() if last.cells is not None)

    def change(
        self,
        key: Key,
        changes: Cells | None,
        origin: str,
        accepted: Iterable[str] = (),
        **details: Any,
    ) -> Event:
        """Append an event that changes some cells of a row, or with None takes it away."""
        before = self.latest(key)
        cells, kept = None, set(accepted)
        if changes is not None:
            merged = {**(before.cells or {} if before else {}), **changes}
            cells = {column: text for column, text in merged.items() if text}
            kept |= set(before.accepted if before else ()) - changes.keys()
            kept |= changes.keys() if origin == ACCEPTED else set()
            if before and answered(cells) == answered(before.cells) and not answered(changes):
                origin = before.origin  # only its key or its mark as skipped is new
                details["confirmed"] = details.get("confirmed") or before.confirmed
        kept = kept & answered(cells).keys() if not key.audit else set()
        event = Event("", "", key.path, origin, cells, tuple(sorted(kept)), **details)
        return self.repeat(event._replace(origin=AUDIT if key.audit else origin))

    def repeat(self, event: Event) -> Event:
        """Append an event that says, as of now, what `event` says."""
        origin = ACCEPTED if event.accepted else event.origin
        event_id = f"{origin}-{len(self.events) + 1}-{_checksum(event.cells)}"
        time = datetime.now(UTC).isoformat(timespec="seconds")
        self._append(event := event._replace(id=event_id, time=time))
        return event

    def _append(self, event: Event) -> None:
        self.events.append(event)
        self.numbers[event.id] = len(self.events)
        self.by_key.setdefault(self.key_of(event), []).append(event)


def _checksum(cells: Cells | None) -> str:
    return f"{zlib.crc32(repr(sorted(answered(cells).items())).encode()):08x}"[:6]


def origin_in(event_id: str, cells: Cells) -> str:
    """How a row came about, by its id alone, so that a table needs no history to be complete."""
    origin = event_id.partition("-")[0]
    if origin not in ORIGINS:
        return IMPORTED
    return origin if origin == AUDIT or event_id.endswith(_checksum(cells)) else TYPED


def history_path(table: Path) -> Path:
    return table.with_name(f"{table.name}.history.jsonl")


def parse_events(content: bytes, path: Path) -> Iterator[Event]:
    """A line that a crash cut short is passed over. It was never reported as saved."""
    header, *lines = content.splitlines() or [b""]
    if lines:
        parse_versioned(header, path, FORMAT_VERSION)
    for line in lines:
        with suppress(ValueError, TypeError):
            event = Event(**{"cells": None} | json.loads(line))
            yield event._replace(accepted=tuple(event.accepted))


def label_column_of(content: bytes, path: Path) -> str:
    """The heading that the user chose for the labels when the history began, if they did."""
    header, _, events = content.partition(b"\n")
    return parse_versioned(header, path, FORMAT_VERSION).get("label_column", "") if events else ""


def format_events(events: Iterable[Event], after: bytes, label_column: str = "") -> str:
    """The text to append to a history that holds `after`."""
    header = {"format_version": FORMAT_VERSION, "label_column": label_column}
    records: list[dict[str, Any]] = [] if after else [{k: v for k, v in header.items() if v}]
    for event in events:
        records.append({k: v for k, v in event._asdict().items() if v not in (None, False, ())})
    start = "\n" if after and not after.endswith(b"\n") else ""
    return start + "".join(json.dumps(record) + "\n" for record in records)
