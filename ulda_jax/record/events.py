"""What a history holds. `docs/formats.md` describes the file."""

import json
import secrets
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ulda_jax.importers.cells import Cells

FORMAT_VERSION = 2
DIGEST_LENGTH = 16  # in hex

# Actions that the record itself must know. Any other is named for the person who undoes it.
IMPORT, CHECK, UNDO, NOTE = "import", "check", "undo", "note"


def new_id() -> str:
    """Random, so that no other copy of the project makes the same."""
    return secrets.token_hex(7)


def timestamp(seconds: float | None = None) -> str:
    """Now, or that time. Such texts sort as their times do."""
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="microseconds")


class Picture(NamedTuple):
    """What an answer is about. The history has a perceptual hash for each digest."""

    path: str  # that it had then, with its region if it is one
    digest: str = ""  # of its file. Empty if that could not be read


class Event(NamedTuple):
    """One person's whole answer for a picture."""

    id: str
    picture: Picture
    cells: Cells | None  # None takes its row away
    origin: str
    labeller: str
    time: str
    replaces: Sequence[str] = ()  # the answers that its labeller saw, and has now corrected
    accepted: Sequence[str] = ()  # the cells that are predictions, which the labeller let stand
    confirmed: bool = False  # the labeller looked again, and it stands
    outdated: bool = False  # it arrived after a later answer of the same labeller
    source: str = ""  # the table, or the version of ours, that said so
    row: Sequence[str] = ()  # the path there, and a checksum of what the row said

    @property
    def path(self) -> str:
        return self.picture.path


class Draw(NamedTuple):
    """A random sample for an audit. The sets that it was drawn from are packed digests."""

    predicted: str  # the pictures that had no label
    unchecked: str  # those whose label was accepted or imported
    answered: str  # those that an earlier draw could pick, and that have been answered since
    pictures: Sequence[Picture]
    probabilities: Sequence[float]  # of being in the audit, if it stops at that picture
    brought: bool = False  # whether the user drew it, and not we


class Batch(NamedTuple):
    """One call, or one action in the app. Its id also names the version that it leads to."""

    id: str
    parents: Sequence[str]  # the versions that it follows
    action: str
    labeller: str
    time: str
    events: Sequence[Event] = ()
    undoes: Sequence[str] = ()  # batches or events
    rename: Sequence[str] = ()  # the old and the new name of a class or a tag
    tags: Sequence[str] | None = None  # all of them, if they change
    keys: Mapping[str, str] = {}  # the number keys of new classes
    draw: Draw | None = None
    queue: str = ""  # the packed digests of the rows to check for a target
    hashes: Mapping[str, str] = {}  # perceptual hashes, by digest
    digests: Mapping[str, str] = {}  # by event, for pictures that were read only after it


def format_batch(batch: Batch) -> str:
    fields = _set_fields(batch)
    if batch.events:
        fields["events"] = list(map(_set_fields, batch.events))
    if batch.draw:
        fields["draw"] = batch.draw._asdict()
    return json.dumps(fields) + "\n"


def parse_batch(fields: dict[str, Any]) -> Batch:
    events = [Event(**x | {"picture": Picture(*x["picture"])}) for x in fields.get("events", ())]
    if draw := fields.get("draw"):
        draw = Draw(**draw | {"pictures": [Picture(*picture) for picture in draw["pictures"]]})
    return Batch(**fields)._replace(events=events, draw=draw)


def _set_fields(value: Event | Batch) -> dict[str, Any]:
    defaults = value._field_defaults
    return {k: x for k, x in value._asdict().items() if k not in defaults or x != defaults[k]}
