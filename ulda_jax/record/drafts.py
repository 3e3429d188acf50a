"""Putting one batch together. Every change to the labels is made here."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ulda_jax._base.errors import UldaError
from ulda_jax.importers.cells import (
    ACCEPTED,
    AUDIT,
    IMPORTED,
    LABEL,
    SKIPPED,
    SUGGESTED,
    TAG,
    Cells,
    answered,
)
from ulda_jax.importers.headings import check_tag_name
from ulda_jax.record.draws import among
from ulda_jax.record.events import CHECK, Batch, Event, Picture, new_id, timestamp
from ulda_jax.record.history import History
from ulda_jax.record.locating import Locator
from ulda_jax.record.standing import KEYS, Standing

LONGEST_NAME = 1000


@dataclass
class Draft:
    """A batch in the making. `fields` takes any of `Batch`'s but its events."""

    history: History
    standing: Standing
    locator: Locator
    labeller: str
    action: str = ""
    id: str = field(default_factory=new_id)
    time: str = field(default_factory=timestamp)
    seen: str | None = None  # the version that the labeller saw, if it may not be the latest
    checks: bool | None = None  # whether it works through a target's queue, if that is known
    fields: dict[str, Any] = field(default_factory=dict)
    events: dict[str, list[Event]] = field(default_factory=dict)  # by their pictures' names

    def answer(
        self,
        name: str,
        changes: Cells | None,
        origin: str,
        *,
        seen: Collection[str] | None = None,
        **details: Any,
    ) -> None:
        """Change some cells of a picture's answer, or with None take its row away.

        It replaces the answers that were `seen`, and the labeller's own earlier ones. Any other
        stays beside it, and is a dispute if it differs.
        """
        heads = self.standing.heads(name)
        seen = [head.id for head in heads if self._has_seen(head)] if seen is None else seen
        own = [head for head in heads if head.labeller == self.labeller and head.id not in seen]
        if later := [head for head in own if head.time > self.time and head.cells is not None]:
            settled = {c for head in later for c in head.cells or ()} | {LABEL, SKIPPED}
            remaining = {c: text for c, text in (changes or {}).items() if c not in settled}
            changes, details = remaining or changes, details | {"outdated": not remaining}
        replaced = [head for head in heads if head.id in seen or head in own]
        self.add(name, changes, origin, replaced, **details)

    def add(
        self,
        name: str,
        changes: Cells | None,
        origin: str,
        replaced: Sequence[Event] = (),
        accepted: Iterable[str] = (),
        **details: Any,
    ) -> None:
        """Add an event that replaces just these answers, and keeps the cells that they agree on."""
        cells, unchecked = None, set[str]()
        if changes is not None:
            cells = {c: text for c, text in {**_agreed(replaced), **changes}.items() if text}
            unchecked = {c for head in replaced for c in head.accepted}
            if origin == AUDIT:  # an imported tag that it leaves alone is still unchecked
                imported = (head for head in replaced if head.origin == IMPORTED)
                unchecked.update(c for head in imported for c in head.cells or ())
            unchecked -= changes.keys()
            unchecked.update(changes if origin == ACCEPTED else accepted)
            unchecked &= answered(cells).keys()
        # A picture that is gone is known only by what was said of it.
        there = self.locator.images.entry(name) or not (heads := self.standing.heads(name))
        picture = Picture("") if there else self.history.picture(heads[0])
        replaces, accepted = [head.id for head in replaced] or (), sorted(unchecked) or ()
        event = Event(
            new_id(), picture, cells, origin, self.labeller, self.time, replaces, accepted
        )
        self.events.setdefault(name, []).append(event._replace(**details))

    def batches(self) -> list[Batch]:
        """The one batch that it makes, or none if nothing has changed."""
        if not (self.events or self.fields):
            return []
        names = [name for name, events in self.events.items() for _ in events]
        drafted = (event for events in self.events.values() for event in events)
        events = [
            event if event.picture.path else event._replace(picture=picture)
            for event, picture in zip(drafted, self.locator.pictures(names), strict=True)
        ]
        answers = [answered(event.cells) for event in events]
        classes = list(dict.fromkeys(cells[LABEL] for cells in answers if LABEL in cells))
        used = (c.removeprefix(TAG) for cells in answers for c in cells if c != LABEL)
        tags = list(dict.fromkeys([*self.fields.get("tags", self.standing.tags), *used]))
        self._check(classes, tags)
        fields: dict[str, Any] = self.fields | {"events": events or (), "keys": self._keys(classes)}
        fields |= {"tags": tags} if tags != list(self.standing.tags) else {}
        parents, action = list(self.history.tips), CHECK if self._is_check(events) else self.action
        return [Batch(self.id, parents, action, self.labeller, self.time, **fields)]

    def _is_check(self, events: Sequence[Event]) -> bool:
        if not events or self.checks is not None:
            return bool(events and self.checks)
        asked_for = any(event.origin in (SUGGESTED, AUDIT) for event in events)
        queue = "" if asked_for else self.history.checking()[0]
        return bool(queue and among([event.picture.digest for event in events], queue).mean() > 0.5)

    def _has_seen(self, event: Event) -> bool:
        place = self.history.place
        latest = len(place) if self.seen is None else place.get(self.seen, -1)
        return place[self.history.batch_of[event.id]] <= latest

    def _keys(self, classes: Sequence[str]) -> dict[str, str]:
        """A new class takes the key that its table gave it, or else the first that is free."""
        known, wished = self.standing.keys if classes else {}, self.fields.get("keys", {})
        free, keys = [key for key in KEYS if key not in known.values()], {}
        for name in sorted((x for x in classes if x not in known), key=lambda x: x not in wished):
            if free:
                keys[name] = free.pop(free.index(wished[name]) if wished.get(name) in free else 0)
        return keys

    def _check(self, classes: Sequence[str], tags: Sequence[str]) -> None:
        """Refuse what would leave a table that cannot be read."""
        if tags and (classes or self.standing.counts):
            if self.standing.tags:
                raise UldaError("The labels so far are tags, so the table takes no class.")
            raise UldaError("The labels so far are classes, so the table takes no tag.")
        renamed = self.fields.get("rename", [])[1:]
        for name in (*classes, *tags, *renamed):
            if len(name) > LONGEST_NAME:
                raise UldaError(f"A name has at most {LONGEST_NAME:,} characters: {name[:20]}…")
            if not name or "\0" in name or name.encode(errors="replace").decode() != name:
                raise UldaError("A name is empty, or holds characters that a table cannot.")
        for tag in (*tags, *renamed) if tags else ():
            if tag not in self.standing.tags and tag not in self.fields.get("tags", ()):
                check_tag_name(tag)


def _agreed(events: Sequence[Event]) -> dict[str, str]:
    """The cells for which no two of some answers differ."""
    said = [pair for event in events for pair in answered(event.cells).items()]
    return {c: text for c, text in said if all(text == other for d, other in said if c == d)}
