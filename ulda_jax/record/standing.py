"""The answers that stand, by the names that their pictures have now."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ulda_jax.importers.cells import ACCEPTED, AUDIT, IMPORTED, LABEL, TAG, answered
from ulda_jax.record.events import Batch, Event, Picture
from ulda_jax.record.history import History

KEYS = "123456789"

Locate = Callable[[Collection[Picture]], Mapping[Picture, str]]


class Row(NamedTuple):
    """One answer for a picture, as the table shows it. A picture with several is disputed."""

    event: Event
    heads: Sequence[Event]  # all the answers that agree with it, or give way to it


@dataclass(frozen=True, eq=False)
class Standing:
    """It is never changed, so any thread may read it."""

    version: str = ""
    rows: Mapping[str, Sequence[Row]] = field(default_factory=dict)
    tags: Sequence[str] = ()
    claims: Mapping[str, str] = field(default_factory=dict)  # of classes to number keys
    counts: Counter[str] = field(default_factory=Counter)  # how many rows each class has

    @classmethod
    def of(cls, history: History, locate: Locate, ignoring: Collection[str] = ()) -> "Standing":
        heads, found = history.heads(ignoring), dict[str, list[Event]]()
        pictures = list(map(history.picture, heads))
        names = locate(pictures)
        for head, picture in zip(heads, pictures, strict=True):
            found.setdefault(names[picture], []).append(head)
        tags, claims = list[str](), dict[str, str]()
        for batch in reversed(list(history.latest_first())):
            if batch.tags is not None:
                tags = [history.renamed(tag, batch.id) for tag in batch.tags]
            for name, key in batch.keys.items():
                # A class that joins another does not take its key.
                if (now := history.renamed(name, batch.id)) == name or now not in claims:
                    claims[now] = key
        rows = {name: _rows(events) for name, events in found.items()}
        counts = _counts(rows.values())
        return cls(history.version, rows, _with_tags_of(tags, heads), claims, counts)

    def takes(self, batch: Batch) -> bool:
        """Whether a batch only answers, in the columns that there are."""
        is_more = batch.undoes or batch.rename or batch.tags is not None
        return not is_more and _with_tags_of(self.tags, batch.events) == list(self.tags)

    def after(self, batch: Batch, names: Sequence[str]) -> "Standing":
        """With a new batch that it `takes`, for the pictures of these names."""
        changed: dict[str, Sequence[Row]] = {}
        for name, event in zip(names, batch.events, strict=True):
            if not event.outdated:
                rows = changed.get(name) or self.rows.get(name, ())
                kept = [head for row in rows for head in row.heads if head.id not in event.replaces]
                changed[name] = _rows([*kept, event])
        before = _counts(self.rows.get(name, ()) for name in changed)
        counts = self.counts + _counts(changed.values()) - before
        claims = {**self.claims, **batch.keys}
        return Standing(batch.id, {**self.rows, **changed}, self.tags, claims, counts)

    def listed(self, names: Iterable[str] | None = None) -> list[tuple[str, Row]]:
        """Each row with its picture's name: of all pictures, or of some."""
        names = self.rows if names is None else names
        return [(name, row) for name in names for row in self.rows.get(name, ())]

    def heads(self, name: str) -> list[Event]:
        return [head for row in self.rows.get(name, ()) for head in row.heads]

    def event(self, name: str) -> Event | None:
        """A picture's answer, unless it is disputed or its row was taken away."""
        rows = self.rows.get(name, ())
        return rows[0].event if len(rows) == 1 and rows[0].event.cells is not None else None

    @cached_property
    def events(self) -> dict[str, Event]:
        single = ((name, rows[0].event) for name, rows in self.rows.items() if len(rows) == 1)
        return {name: event for name, event in single if event.cells is not None}

    @cached_property
    def disputes(self) -> dict[str, dict[str, Event]]:
        """For each disputed picture, each person's answer."""
        found: dict[str, dict[str, Event]] = {}
        for name in (name for name, rows in self.rows.items() if len(rows) > 1):
            times = Counter[str]()
            for head in (head for head in self.heads(name) if answered(head.cells)):
                times[head.labeller] += 1
                again = f" ({times[head.labeller]})" if times[head.labeller] > 1 else ""
                found.setdefault(name, {})[head.labeller + again] = head
        return found

    @cached_property
    def keys(self) -> dict[str, str]:
        """Each class's number key, or nothing once they have run out."""
        owners = {key: name for name, key in self.claims.items() if name in self.counts}
        keys, free = {name: key for key, name in owners.items()}, sorted({*KEYS} - {*owners})
        return {name: keys.get(name) or (free.pop(0) if free else "") for name in self.counts}


def _counts(pictures: Iterable[Sequence[Row]]) -> Counter[str]:
    said = (row.event.cells for rows in pictures for row in rows)
    return Counter(cells[LABEL] for cells in said if cells and LABEL in cells)


def _with_tags_of(tags: Sequence[str], events: Sequence[Event]) -> list[str]:
    used = (c.removeprefix(TAG) for e in events for c in e.cells or () if c.startswith(TAG))
    return list(dict.fromkeys([*tags, *used]))


def _rows(heads: Sequence[Event]) -> Sequence[Row]:
    """Answers that did not see each other are one row where they agree, cell by cell."""
    if len(heads) == 1:
        return (Row(heads[0], heads),)
    first, *others = sorted(heads, key=_precedence)
    rows = [Row(first, [first])]
    audited = first.origin == AUDIT and answered(first.cells)
    for head in others:
        cells = answered(head.cells)
        fitting = (
            at
            for at, row in enumerate(rows)
            if all((row.event.cells or {}).get(c, text) == text for c, text in cells.items())
        )
        # An audit is there to check what was accepted or imported.
        at = next(fitting, 0 if audited and head.origin in (ACCEPTED, IMPORTED) else None)
        if at is None:
            rows.append(Row(head, [head]))
            continue
        event, known = rows[at]
        if added := {c: text for c, text in cells.items() if c not in (event.cells or {})}:
            accepted = [*event.accepted, *(c for c in head.accepted if c in added)]
            event = event._replace(cells={**(event.cells or {}), **added}, accepted=accepted)
        rows[at] = Row(event, [*known, head])
    return tuple(rows)


def _precedence(event: Event) -> tuple[object, ...]:
    """The same in every copy of the project: the surest answer first, then the earliest."""
    origin = {AUDIT: 0, IMPORTED: 2, ACCEPTED: 3}.get(event.origin, 1)
    return not answered(event.cells), not event.cells, origin, event.time, event.id
