"""The batches of a project, as a graph. Two histories merge as the union of their batches."""

from collections.abc import Collection, Iterable, Iterator

from ulda_jax.importers.cells import LABEL, TAG, Cells
from ulda_jax.record.events import CHECK, IMPORT, NOTE, UNDO, Batch, Event, Picture


class History:
    """It knows nothing of any folder or file, and only ever grows."""

    def __init__(self, batches: Iterable[Batch] = ()) -> None:
        self.batches: dict[str, Batch] = {}
        self.tips: list[str] = []  # the batches that no other follows
        self.events: dict[str, Event] = {}
        self.batch_of: dict[str, str] = {}
        self.place: dict[str, int] = {}  # of each batch, in the order in which we learned of them
        self.undone: set[str] = set()
        self.hashes: dict[str, tuple[str, str]] = {}  # by digest, with the time that it was taken
        self.digests: dict[str, str] = {}  # by event, for pictures that were read only after it
        self.without_digest: set[str] = set()  # the events whose pictures are yet to be read
        # For a source's row, the checksum of what it last said in each labeller's copy.
        self.said: dict[tuple[str, str], dict[str, str]] = {}
        self._renames: list[Batch] = []
        self._renames_seen: dict[str, frozenset[str]] = {}
        for batch in batches:
            self.add(batch)

    @property
    def version(self) -> str:
        return self.tips[-1] if self.tips else ""

    def add(self, batch: Batch) -> None:
        if batch.id in self.batches:
            return
        parents = [parent for parent in batch.parents if parent in self.batches]
        seen = frozenset[str]().union(*(self._renames_seen[parent] for parent in parents))
        if len(parents) < len(batch.parents):  # a line was lost. Its names were likely the latest
            batch, seen = batch._replace(parents=parents), frozenset(x.id for x in self._renames)
        self.batches[batch.id], self.place[batch.id] = batch, len(self.place)
        self.tips = [*(tip for tip in self.tips if tip not in parents), batch.id]
        self._renames_seen[batch.id] = seen | {batch.id} if batch.rename else seen
        if batch.rename:
            self._renames = sorted([*self._renames, batch], key=lambda x: (x.time, x.id))
        for event in batch.events:
            if known := self.events.get(event.id):
                event = _joined(known, event)
            self.events[event.id] = event
            self.batch_of.setdefault(event.id, batch.id)
            if event.row:
                self.said.setdefault((event.source, event.row[0]), {})[event.labeller] = event.row[
                    1
                ]
            if not event.picture.digest and event.id not in self.digests:
                self.without_digest.add(event.id)
        undone = (self.batches[x] for x in batch.undoes if x in self.batches)
        self.undone.update(batch.undoes, (event.id for one in undone for event in one.events))
        self.learn(batch)

    def learn(self, batch: Batch) -> None:
        """Take in what a batch tells of pictures."""
        self.hashes.update({digest: (x, batch.time) for digest, x in batch.hashes.items()})
        self.digests.update(batch.digests)
        self.without_digest.difference_update(batch.digests)

    def at(self, version: str, events: Collection[str] | None = None) -> "History":
        """As it was for whoever had that version: with all its events, or only with these."""
        wanted, batches = {version}, []
        for batch in reversed(self.batches.values()):
            if batch.id in wanted:
                wanted.update(batch.parents)
                kept = [event for event in batch.events if events is None or event.id in events]
                batches.append(batch._replace(events=kept, hashes={}, digests={}))
        earlier = History(reversed(batches))
        earlier.hashes, earlier.digests = self.hashes, self.digests
        return earlier

    def picture(self, event: Event) -> Picture:
        picture = event.picture
        return picture if picture.digest else Picture(picture.path, self.digests.get(event.id, ""))

    def live(self, ignoring: Collection[str] = ()) -> Iterator[Event]:
        """The events that are not undone, nor in the batches `ignoring`."""
        out = self.undone.union(ignoring)
        events = self.events.values()
        return (e for e in events if e.id not in out and self.batch_of[e.id] not in out)

    def heads(self, ignoring: Collection[str] = ()) -> list[Event]:
        """The answers that nothing has replaced. One that is undone no longer replaces any."""
        live = [event for event in self.live(ignoring) if not event.outdated]
        replaced, more = set[str](), {old for event in live for old in event.replaces}
        while more:
            replaced |= more
            known = (self.events[old] for old in more if old in self.events)
            more = {old for event in known for old in event.replaces} - replaced
        return [self.renamed_event(event) for event in live if event.id not in replaced]

    def renamed(self, name: str, since: str = "") -> str:
        """Today's name for what a class or tag was called in a version, or at first."""
        seen = self._renames_seen.get(since, frozenset())
        for batch in self._renames:
            if batch.rename[0] == name and batch.id not in seen and batch.id not in self.undone:
                name = batch.rename[1]
        return name

    def renamed_cells(self, cells: Cells, since: str = "") -> dict[str, str]:
        return {
            self._column(column, since): self.renamed(text, since) if column == LABEL else text
            for column, text in cells.items()
        }

    def renamed_event(self, event: Event) -> Event:
        if not self._renames or not event.cells:
            return event
        since = self.batch_of[event.id]
        accepted = [self._column(column, since) for column in event.accepted]
        return event._replace(cells=self.renamed_cells(event.cells, since), accepted=accepted or ())

    def _column(self, column: str, since: str) -> str:
        is_tag = column.startswith(TAG)
        return TAG + self.renamed(column.removeprefix(TAG), since) if is_tag else column

    def latest_first(self) -> Iterator[Batch]:
        return (batch for batch in reversed(self.batches.values()) if batch.id not in self.undone)

    def actions(self, labeller: str) -> Iterator[Batch]:
        """What a person can undo, the latest first."""
        for batch in self.latest_first():
            stands = not batch.events or any(e.id not in self.undone for e in batch.events)
            if batch.labeller == labeller and batch.action not in (IMPORT, UNDO, NOTE) and stands:
                yield batch

    def checking(self) -> tuple[str, list[str]]:
        """A target's queue and the batches that work through it, unless other work has followed."""
        queue, batches = "", []
        for batch in self.latest_first():
            queue = queue or batch.queue
            if batch.action == CHECK:
                batches.append(batch.id)
            elif batch.events or batch.draw:
                break
        return queue, batches


def _joined(known: Event, again: Event) -> Event:
    """An event that came both by its history and by a table, which says less of it."""
    return known._replace(
        replaces=sorted({*known.replaces, *again.replaces}),
        confirmed=known.confirmed or again.confirmed,
        source=known.source or again.source,
        row=known.row or again.row,
    )
