"""Taking a saved table, or labels from elsewhere, into the history."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from ulda_jax._base.errors import warn
from ulda_jax.labels.autoformat import reformatted, unformatted
from ulda_jax.labels.history import (
    ACCEPTED,
    IMPORTED,
    KEY,
    LABEL,
    TYPED,
    Cells,
    Event,
    History,
    Key,
    answered,
)
from ulda_jax.labels.spellings import merged_spellings
from ulda_jax.labels.statements import Statement, check_agreement


class Merged(NamedTuple):
    """What the user should hear of, each as the event that would take it back."""

    restored: list[Event]  # later answers, which the table was saved without
    erased: list[Event]  # answers that it no longer has


def merge_table(history: History, rows: Sequence[Statement]) -> Merged:
    """Append the edits in a saved table, told from an old copy by the event that each row names."""
    count, present = len(history.events), {row.key for row in rows}
    # The copy was made after this event, and may be from before any later one.
    newest = max((history.numbers.get(row.event, 0) for row in rows), default=0)
    absent = [(key, event) for key, event in history.standing() if key not in present]
    in_use = {row.cells.get(LABEL) for row in rows} | {_label(event) for _, event in absent}
    classes = {_label(event) for _, event in history.standing()} - {""}
    spelling = respelling([row.cells for row in rows], classes & in_use)
    meant = cache(lambda label: spelling(unformatted(label, classes)))

    merged = Merged([], [])
    for row in rows:
        before = history.latest(row.key)
        now, as_saved = _merge_row(history, row, newest, meant, TYPED if count else IMPORTED)
        if now and answered(now.cells) != answered(as_saved):
            merged.restored.append(now._replace(cells=as_saved, accepted=(), confirmed=False))
        elif now and before and answered(before.cells).keys() - answered(now.cells).keys():
            merged.erased.append(before)
    repaired = {row.event for row in rows}
    for key, event in absent:
        # An edit that came from this same copy does not make the copy old.
        shown = history.named(event.edits or "") or event
        if history.numbers[shown.id] <= newest:
            history.change(key, None, TYPED, edits=shown.id, saved={})
            merged.erased.extend(
                [event] if answered(event.cells) and shown.id not in repaired else []
            )
        elif answered(event.cells):
            merged.restored.append(event._replace(cells=None, accepted=()))
    return merged


def _label(event: Event) -> str:
    return (event.cells or {}).get(LABEL, "")


def _merge_row(
    history: History, row: Statement, newest: int, meant: Callable[[str], str], origin: str
) -> tuple[Event | None, Cells]:
    """The image's latest event afterwards, and the row as its user meant it."""
    named, latest = history.named(row.event), history.latest(row.key)
    shown = (named.cells or {}) if named else {}
    own = named is not None and history.key_of(named) == row.key
    # A spreadsheet that stays open saves the same row again, still naming the same event.
    earlier = (e for e in reversed(history.by_key.get(row.key, [])) if e.edits == row.event)
    last = next((e for e in earlier if own or history.numbers[e.id] > newest), None)
    base = (last.saved or {}) if last else shown if own else {}

    saved = dict(row.cells)
    if label := saved.get(LABEL):
        known = (text for cells in (base, shown) if (text := cells.get(LABEL)))
        saved[LABEL] = next((text for text in known if reformatted(text, label)), meant(label))
    differing = [c for c in {**base, **saved} if saved.get(c) != base.get(c) and c != KEY]
    if not differing and (own or last or not row.key.audit):
        return latest, saved

    current = (latest.cells or {}) if latest else {}
    changes = {
        column: saved.get(column, "")
        for column in [*differing, KEY]
        # Changing a cell back counts, unless there has been another answer since.
        if not (own and saved.get(column) == shown.get(column))
        or current.get(column) == base.get(column)
    }
    accepted: Sequence[str] = ()
    if named and not own and answered(saved) == answered(shown):  # its path was repaired
        origin, accepted = (origin if row.origin == IMPORTED else row.origin), named.accepted
    elif not named and not last and row.origin != IMPORTED:
        origin = row.origin
    return history.change(row.key, changes, origin, accepted, edits=row.event, saved=saved), saved


def merge_source(
    history: History, statements: Sequence[Statement], source: str, places: dict[Key, str]
) -> None:
    """Append what another table or folder adds. `places` says where each answer so far is from."""
    spelling = respelling([s.cells for s in statements], {_label(e) for _, e in history.standing()})
    for statement in statements:
        key, cells = statement.key, dict(statement.cells)
        if LABEL in cells:
            cells[LABEL] = spelling(cells[LABEL])
        events = history.by_key.get(key, [])
        current = (events[-1].cells or {}) if events else {}
        own = {c: text for c, text in current.items() if c not in events[-1].accepted}
        # What was taken from this source before, and has been changed since, is an old copy.
        for event in events:
            if event.source == source and event is not events[-1]:
                cells = {c: text for c, text in cells.items() if (event.cells or {}).get(c) != text}
        accepted = cells if statement.origin == ACCEPTED else statement.accepted
        if statement.repeated:
            settled = {c for event in events for c in answered(event.cells)}
            cells = {c: text for c, text in cells.items() if c not in settled}
        cells = {c: text for c, text in cells.items() if not (c in accepted and c in own)}
        disputed = {c: text for c, text in own.items() if c not in statement.corrects}
        check_agreement(disputed, places.get(key, "your labels"), statement._replace(cells=cells))
        news = {
            c: text
            for c, text in cells.items()
            if text != (current if c in accepted else own).get(c) and not (c == KEY and c in own)
        }
        confirms = statement.confirmed and cells and not (events and events[-1].confirmed)
        if news or confirms or (key.audit and not events):
            details = {"confirmed": statement.confirmed, "source": source}
            history.change(key, news, statement.origin, set(accepted) & news.keys(), **details)
            places[key] = statement.where


def respelling(answers: Sequence[Cells], classes: Iterable[str]) -> Callable[[str], str]:
    """Gives each label its class's one spelling, and says so. `classes` keep theirs."""
    labels = dict.fromkeys(cells[LABEL] for cells in answers if cells.get(LABEL))
    # Classes that have keys of their own were made separately in the app.
    by_key = {cells[KEY]: cells[LABEL] for cells in answers[::-1] if {KEY, LABEL} <= {*cells}}
    kept = sorted({*classes, *by_key.values()} - {""})
    spellings = merged_spellings([*kept, *labels], kept)
    if joined := [f"'{x}' as '{spellings[x]}'" for x in labels if spellings[x] != x]:
        more = f", and {len(joined) - 5:,} more" if len(joined) > 5 else ""
        warn(f"Two spellings are one class, so we read {', '.join(joined[:5])}{more}.")
    return lambda label: spellings.get(label, label)
