"""The labels as the pages hold them, and the changes that they send. See `static/table.js`."""

from typing import Any, NamedTuple

from ulda_jax._base.errors import UldaError
from ulda_jax.labels.history import ACCEPTED, AUDIT, KEY, LABEL, ORIGINS, SKIPPED, TAG, TYPED, Event
from ulda_jax.labels.label_set import LabelSet
from ulda_jax.labels.tables import tidy_label

# Beside an event's own cells, a page has these, and `accepted:COLUMN`.
_ROW, _ORIGIN, _CONFIRMED, _ACCEPTED = "row", "origin", "confirmed", "accepted:"

Cells = dict[str, str]


class Edit(NamedTuple):
    path: str
    audit: bool
    old: Cells
    new: Cells


def cells_of(event: Event | None) -> Cells:
    if not event:
        return {}
    about = {_ROW: "yes", _ORIGIN: event.origin} | ({_CONFIRMED: "yes"} if event.confirmed else {})
    return {**(event.cells or {}), **about, **{_ACCEPTED + c: "yes" for c in event.accepted}}


def apply(labels: LabelSet, change: Any) -> None:
    """Unless the change is forced, an edit is left out if its row no longer holds `old`."""
    edits, (old_tag, new_tag) = _parse(change)
    labels.refresh()
    for edit in edits:
        if edit.path not in labels.names.entries and not labels.events_of(edit.path, edit.audit):
            raise UldaError(f"{edit.path} is not one of the images.")
    if new_tag and new_tag not in (tags := labels.snapshot.tags):
        labels.rename(old_tag, new_tag) if old_tag in tags else labels.set_tags([*tags, new_tag])
    events = []
    for edit in edits:
        held = cells_of(
            (labels.snapshot.audit if edit.audit else labels.snapshot.labels).get(edit.path)
        )
        holds = all(held.get(c, "") == text for c, text in edit.old.items() if _is_answer(c))
        if change.get("force") or holds:
            events.append(_event(edit, {_ROW: "yes"} | held | edit.new))
    if events:
        labels.repeat(events)
    if old_tag and not new_tag:
        labels.set_tags([tag for tag in labels.snapshot.tags if tag != old_tag])


def _is_answer(column: str) -> bool:
    return column in (LABEL, SKIPPED) or column.startswith(TAG)


def _event(edit: Edit, cells: Cells) -> Event:
    cells[LABEL] = tidy_label(cells.get(LABEL, ""))
    own = {c: text for c, text in cells.items() if text and (_is_answer(c) or c == KEY)}
    accepted = tuple(sorted(c for c in own if cells.get(_ACCEPTED + c) and not edit.audit))
    origin = cells.get(_ORIGIN, "")
    origin = AUDIT if edit.audit else TYPED if origin in ("", ACCEPTED, AUDIT) else origin
    kept = own if own or cells[_ROW] else None  # undoing a row's making takes it away
    return Event("", "", edit.path, origin, kept, accepted, bool(own and cells.get(_CONFIRMED)))


def _parse(sent: Any) -> tuple[list[Edit], tuple[str, str]]:
    try:
        edits = [
            Edit(row["path"], bool(row.get("audit")), {**row["from"]}, {**row["to"]})
            for row in sent["rows"]
        ]
        old, new = sent.get("tag") or ("", "")
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UldaError("That is not a change to the table.") from error
    texts = [old, new, *(text for e in edits for text in (e.path, *e.new, *e.new.values()))]
    if not all(isinstance(text, str) and _is_text(text) for text in texts):
        raise UldaError("A name holds characters that a table cannot.")
    for column, text in (cell for edit in edits for cell in edit.new.items()):
        allowed = ORIGINS if column == _ORIGIN else ("yes", "no")
        if column not in (LABEL, KEY) and text and text not in allowed:
            raise UldaError(f"{column} can be {', '.join(allowed)} or empty.")
    return edits, (old, new)


def _is_text(text: str) -> bool:
    return "\0" not in text and text.encode(errors="replace").decode() == text
