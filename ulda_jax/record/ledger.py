"""A history as it bears on one folder: what stands, and which batches are not stored yet."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from ulda_jax.importers.cells import ACCEPTED
from ulda_jax.record.drafts import Draft
from ulda_jax.record.events import NOTE, Batch, Event, Picture, new_id, timestamp
from ulda_jax.record.history import History
from ulda_jax.record.locating import Locator
from ulda_jax.record.standing import Locate, Standing

_MOST_STEPS = 20  # with more new batches, it is quicker to work out afresh what stands
_MOST_ACCEPTED = 1000  # more would take minutes to decode, and can be accepted again in seconds

T = TypeVar("T")


class Ledger:
    """It is all in memory. Hold `lock` to use it."""

    def __init__(self, locator: Locator, labeller: str) -> None:
        self.locator, self.labeller, self.lock = locator, labeller, threading.RLock()
        self.history, self.standing = History(), Standing()
        self.unsaved: list[Batch] = []
        self.changed: list[str] = []  # the names whose rows have changed since it was emptied
        self._derived: set[str] = set()  # the unsaved batches that the sources would give again

    def names(self, pictures: Collection[Picture]) -> Mapping[Picture, str]:
        return self.locator.names(pictures, self.history.hashes)

    def names_of(self, events: Iterable[Event]) -> list[str]:
        """The name that each event's picture has now."""
        pictures = list(map(self.history.picture, events))
        return list(map(self.names(pictures).__getitem__, pictures))

    def draft(self, action: str, **details: Any) -> Draft:
        return Draft(self.history, self.standing, self.locator, self.labeller, action, **details)

    def add(self, batches: Iterable[Batch]) -> list[Batch]:
        """Add batches that are stored already. Returns those that are new."""
        history = self.history
        new = [batch for batch in batches if batch.id not in history.batches]
        in_steps = len(new) <= _MOST_STEPS
        for batch in new:
            in_steps = in_steps and batch.parents == history.tips and self.standing.takes(batch)
            history.add(batch)
            if in_steps:
                names = self.names_of(batch.events)
                self.standing = self.standing.after(batch, names)
                self.changed += names
        if not in_steps:
            self._rebuild()
        return new

    def derive(self, batches: Iterable[Batch]) -> None:
        """Add what a source says. Until it is stored, `follow` drops it, to be read again."""
        new = self.add(batches)
        self.unsaved += new
        self._derived.update(batch.id for batch in new)

    def note(self, **fields: Any) -> Batch:
        """A batch that answers nothing, and follows all the others. It is not added."""
        return Batch(new_id(), self.history.tips, NOTE, self.labeller, timestamp(), **fields)

    def follow(self, stored: Sequence[Batch]) -> None:
        """Take in the batches of the history's file. Any that it has lost are unsaved again."""
        elsewhere = self._derived.union(batch.id for batch in stored)
        self.unsaved = [x for x in self.history.batches.values() if x.id not in elsewhere]
        if self._derived:
            self.history, self._derived = History([*stored, *self.unsaved]), set()
            self._rebuild()
        else:
            self.add(stored)

    def store(self, new: Sequence[Batch], append: Callable[[Sequence[Batch]], None]) -> None:
        """Hand `append` all that is unsaved. The new batches count only if that succeeds."""
        if batches := [*self.unsaved, *new]:
            batches[-1] = last = batches[-1]._replace(hashes=self._hashes(batches))
            append(batches)
            self.unsaved, self._derived = [], set()
            self.add(batches)
            self.history.learn(last)

    def relocate(self, locator: Locator) -> None:
        self.locator = locator
        self._rebuild()

    def pin_digests(self) -> None:
        """An answer whose picture could not be read at the time belongs to the first that can."""
        blind = [self.history.events[event] for event in self.history.without_digest]
        digests = zip(blind, self.locator.digests(self.names_of(blind)), strict=True)
        if found := {event.id: digest for event, digest in digests if digest}:
            self.derive([self.note(digests=found)])

    def standing_at(self, version: str, names: Collection[str] | None = None) -> Standing:
        """What stood in a version. If `names` are given, other pictures may be left out."""
        if version == self.history.version:
            return self.standing
        wanted = None
        if names is not None:
            events = self.history.events
            named = zip(events, self.names_of(events.values()), strict=True)
            wanted = {event for event, name in named if name in names}
        return Standing.of(self.history.at(version, wanted), self.names)

    def taught(self) -> Callable[[], Standing]:
        """A function that gives what stands now, less the rows lately checked for a target."""
        standing, checked = self.standing, self.history.checking()[1]
        if not checked:
            return lambda: standing
        return self._later(lambda history, names: Standing.of(history, names, checked))

    def past(self) -> Callable[[], list[tuple[str, Event]]]:
        """A function that gives every answer up to now, each with its picture's name."""

        def answers(history: History, names: Locate) -> list[tuple[str, Event]]:
            events = list(map(history.renamed_event, history.live()))
            name_of = names(list(map(history.picture, events)))
            return [(name_of[history.picture(event)], event) for event in events]

        return self._later(answers)

    def _rebuild(self) -> None:
        before, self.standing = self.standing.rows, Standing.of(self.history, self.names)
        self.changed += [name for name, x in self.standing.rows.items() if before.get(name) != x]
        self.changed += before.keys() - self.standing.rows.keys()

    def _later(self, work: Callable[[History, Locate], T]) -> Callable[[], T]:
        """Put off some work on the history and the folder as they are now."""
        history, version, locator = self.history, self.history.version, self.locator

        @cache
        def result() -> T:
            with self.lock:
                then = history if history.version == version else history.at(version)
                return work(then, lambda pictures: locator.names(pictures, history.hashes))

        return result

    def _hashes(self, batches: Sequence[Batch]) -> dict[str, str]:
        """The last batch's perceptual hashes, with those of the pictures that have none yet."""
        history = self.history
        events = [event for batch in batches for event in batch.events]
        events += [history.events[x] for b in batches for x in b.digests if x in history.events]
        events = [event for event in events if history.picture(event).digest not in history.hashes]
        if sum(event.origin == ACCEPTED for event in events) > _MOST_ACCEPTED:
            events = [event for event in events if event.origin != ACCEPTED]
        return {**batches[-1].hashes, **self.locator.hashes(self.names_of(events))}
