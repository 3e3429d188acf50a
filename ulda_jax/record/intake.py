"""Turning what a saved table or any other source says into one batch of events."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from ulda_jax._base.errors import warn
from ulda_jax.images.reports import counted
from ulda_jax.importers.autoformat import unformatted
from ulda_jax.importers.cells import (
    AUDIT,
    IMPORTED,
    LABEL,
    ORIGINS,
    TAG,
    TYPED,
    Cells,
    answered,
    checksum,
    we_wrote,
)
from ulda_jax.importers.sources import Source, Statement
from ulda_jax.importers.spellings import respelling
from ulda_jax.record.events import IMPORT, Event, Picture
from ulda_jax.record.ledger import Ledger
from ulda_jax.record.merge import Case, SavedRow, Verdict, changes, merge
from ulda_jax.record.saved_rows import saved_rows, without_stamps
from ulda_jax.record.stamps import Stamp, parse_stamp
from ulda_jax.record.standing import Row


class Rest(NamedTuple):
    """Of a table of which only some lines were parsed. The others are as we would write them."""

    version: str  # that they name
    lacking: Mapping[str, str]  # our rows that are not among them: by event, the picture's name


class Taken(NamedTuple):
    rows: list[SavedRow]
    versions: set[str]  # all that the source names
    batch: str  # empty if it said nothing new
    restored: list[str]  # the pictures whose later answers the source lacks
    erased: list[str]  # those whose answers it takes away

    @property
    def audited(self) -> list[str]:
        return [row.name for row in self.rows if row.statement.origin == AUDIT]


class Intake:
    """Adds to a ledger what is new in one source. Only the table that is `kept` can delete.

    Each event notes the `source` and the `row` that it came from, so a row counts once, however
    often it is saved or given again. A copy of the kept table goes by its version, as the source,
    and its answers are the labeller's. Any other source, also a `conflicted` copy that a tool for
    syncing has set aside, goes by its `title`, as do its answers.
    """

    def __init__(
        self,
        ledger: Ledger,
        source: Source,
        title: str,
        kept: bool = False,
        rest: Rest | None = None,
        conflicted: bool = False,
    ) -> None:
        self._ledger, self._source, self._kept, self._rest = ledger, source, kept, rest
        self._history, self._standing = ledger.history, ledger.standing
        self._rows = saved_rows(source, ledger)
        self._named = {row.stamp.version for row in self._rows if row.stamp}
        self._named |= {rest.version} if rest else set()
        if (kept or conflicted) and not self._named and self._history.events:
            self._rows = without_stamps(self._rows, ledger)
        known = [version for version in self._named if version in self._history.batches]
        self._names = {*rest.lacking.values(), *(x.name for x in self._rows)} if rest else None
        self._versions = {version: ledger.standing_at(version, self._names) for version in known}
        self._copy = max(known, key=self._history.place.__getitem__, default="")
        self._is_ours = kept and bool(self._copy)
        self._title = title
        self._said_by = self._copy if self._is_ours else title
        self._labeller = ledger.labeller if self._is_ours else title
        action = "edit the table" if self._is_ours else IMPORT
        self._draft = ledger.draft(action, checks=source.checks or None)

    def take(self) -> Taken:
        verdicts, restored = self._verdicts(), []
        self._meant = self._spelling(verdicts)
        self._take_tags()
        for case, name, saved, base in verdicts:
            if case == Case.ELSEWHERE and saved:
                self._add(saved)
            elif case == Case.EDITED and saved and saved.stamp and base:
                self._edit(saved, saved.stamp, base)
            elif case == Case.DELETED and base:
                self._delete(name, base)
            elif case == Case.PUT_BACK or (base and not self._stands(name, base.event.cells)):
                restored.append(name)
        # No copy of the table could have had what another's history has only now brought.
        brought = {event.id for batch in self._ledger.unsaved for event in batch.events}
        restored = [
            x for x in restored if brought.isdisjoint(e.id for e in self._standing.heads(x))
        ]
        if self._draft.events:
            self._draft.fields["keys"] = self._source.keys()
        self._ledger.derive(batches := self._draft.batches())
        now, before = self._ledger.standing.rows, self._standing.rows
        if disputed := [x for x in self._draft.events if len(now[x]) > len(before.get(x, [x]))]:
            images = counted(len(disputed), "image")
            warn(
                f"{self._title} disagrees with other answers about {images}. A disputed image is "
                "left out of the fit until you label it again."
            )
        batch = batches[0].id if batches else ""
        return Taken(self._rows, self._named, batch, restored, self._erased())

    def _verdicts(self) -> list[Verdict]:
        versions = {
            version: {head.id: row for _, row in then.listed(self._names) for head in row.heads}
            for version, then in self._versions.items()
        }
        now = self._standing.listed(self._names) if self._kept else ()
        if rest := self._rest:
            now = [(name, row) for name, row in now if row.event.id in rest.lacking]
        return list(merge(self._rows, versions, now, self._labeller))

    def _erased(self) -> list[str]:
        """A row whose path was repaired has only moved."""
        stamps = (parse_stamp(row.statement.stamp) for row in self._rows if not row.stamp)
        moved, erased = {stamp.event for stamp in stamps if stamp}, []
        for name in self._draft.events:
            before, now = self._standing.event(name), self._ledger.standing.heads(name)
            left = {column for head in now for column in answered(head.cells)}
            if before and before.id not in moved and answered(before.cells).keys() - left:
                erased.append(name)
        return erased

    def _stands(self, name: str, cells: Cells | None) -> bool:
        return any(row.event.cells == cells for row in self._standing.rows.get(name, ()))

    def _is_news(self, row: tuple[str, str]) -> bool:
        """A copy of the kept table may have been saved in its place before it was set aside."""
        said = (self._history.said.get((x, row[0]), {}) for x in (self._said_by, self._copy))
        return all(row[1] not in checksums.values() for checksums in said)

    def _earlier(self, name: str, place: str) -> list[Event]:
        """What this row said when the same copy was last saved, if that still stands."""
        heads, source = self._standing.heads(name), (self._said_by, self._labeller)
        return [x for x in heads if (x.source, x.labeller) == source and x.row[0] == place]

    def _details(self, row: tuple[str, str]) -> dict[str, Any]:
        return {"source": self._said_by, "row": row, "labeller": self._labeller}

    def _spelling(self, verdicts: Sequence[Verdict]) -> Callable[[Cells], dict[str, str]]:
        """From cells as a person saved them, to what they mean in today's names."""
        saved = [x.saved.statement for x in verdicts if x.saved and x.case != Case.UNCHANGED]
        counts, then = self._standing.counts, self._versions.get(self._copy, self._standing)
        # A class may be given a new spelling in the table, in all its rows at once.
        edited = Counter(_label(x.base.event.cells) for x in verdicts if x.base and _is_change(x))
        classes = set(counts - edited if self._is_ours else counts)
        classes |= {_label(x.cells) for x in saved if we_wrote(_label(x.cells), x.stamp)}
        # Classes that have keys of their own were made separately in the app.
        classes |= set({key: name for name, key in self._source.keys().items()}.values())
        classes |= self._source.exact()
        known, tags = {*counts, *then.counts, *classes}, {TAG + x for x in self._standing.tags}
        unformat = cache(lambda label: unformatted(label, known))
        spell = respelling((unformat(_label(x.cells)) for x in saved), classes - {""})

        def meant(cells: Cells) -> dict[str, str]:
            spelt = {c: spell(unformat(x)) if c == LABEL and x else x for c, x in cells.items()}
            # With no version to go by, a name that is in use now is not an old one.
            in_use = _label(spelt) in counts or spelt.keys() <= tags
            if in_use and not self._copy:
                return spelt
            return self._history.renamed_cells(spelt, self._copy)

        return meant

    def _take_tags(self) -> None:
        """Columns that were added are new tags. In the kept table, those that were removed go."""
        saved = [c.removeprefix(TAG) for c in self._meant({TAG + x: "" for x in self._source.tags})]
        then = self._versions[self._copy].tags if self._copy else ()
        before, now = [self._history.renamed(x, self._copy) for x in then], self._standing.tags
        tags = [tag for tag in now if tag in saved or tag not in before or not self._kept]
        tags += [tag for tag in saved if tag not in tags and tag not in before]
        if self._kept and {*tags} == {*saved}:
            tags = saved  # in the owner's order
        if tags != list(now):
            self._draft.fields["tags"] = tags

    def _delete(self, name: str, base: Row) -> None:
        if self._is_news(row := (base.heads[0].id, "")):
            self._draft.add(name, None, TYPED, base.heads, **self._details(row))

    def _edit(self, saved: SavedRow, stamp: Stamp, base: Row) -> None:
        """It replaces what the row showed, and whatever its editor has said since."""
        name, cells = saved.name, saved.statement.cells
        if not self._is_news(row := (stamp.event, checksum(cells))):
            return
        heads, edited = self._standing.heads(name), changes(base.event.cells, cells)
        if earlier := self._earlier(name, stamp.event):  # a cell may have been changed back since
            edited = {**cells, **edited}
        # The other rows of a dispute are not this row's to replace.
        shown = {head.id for head in self._versions[stamp.version].heads(name)}
        own = [x for x in heads if x.labeller == self._labeller and x.id not in shown]
        seen = {head.id for head in (*base.heads, *earlier, *own)}
        replaced = [head for head in heads if head.id in seen]
        origin = AUDIT if stamp.origin == AUDIT else TYPED
        self._draft.add(name, self._meant(edited), origin, replaced, **self._details(row))

    def _add(self, saved: SavedRow) -> None:
        """An answer from elsewhere adds a label or opens a dispute."""
        name, statement, stamp = saved
        known = self._history.events.get(stamp.event) if stamp else None
        is_known = known and (_as_written(statement) or not changes(known.cells, statement.cells))
        if is_known or not (cells := self._meant(statement.cells)):
            return
        details: dict[str, Any] = {}
        if stamp and not self._ledger.locator.images.entry(name):
            details["picture"] = Picture(statement.path, stamp.digest)
        drafted = self._draft.events.get(name, ())
        if stamp and _as_written(statement):  # it keeps its id, as if its history had come too
            details |= {"id": stamp.event, "labeller": stamp.labeller}
            if all(event.id != stamp.event for event in drafted):
                self._draft.add(name, cells, stamp.origin, **details)
            return
        is_audit, place = statement.origin == AUDIT, statement.path
        if not statement.line and self._source.path.is_dir():
            place = name  # since a folder gives each file's full path, which moves with it
        row = (f"{place} (audit)" if is_audit else place, checksum(statement.cells))
        repeats = self._kept and not is_audit and self._stands(name, cells)
        if repeats or not self._is_news(row) or any(event.row == row for event in drafted):
            return
        # A spreadsheet that stays open saves a row that was typed into it again, with no stamp.
        heads, again = self._standing.heads(name), self._earlier(name, row[0]) if self._copy else []
        replaced = [head for head in heads if head in again or not answered(head.cells)]
        origin = _origin_of(statement, TYPED if self._copy else IMPORTED)
        self._draft.add(name, cells, origin, replaced, **details, **self._details(row))


def _label(cells: Cells | None) -> str:
    return (cells or {}).get(LABEL, "")


def _is_change(verdict: Verdict) -> bool:
    return verdict.case in (Case.EDITED, Case.DELETED)


def _as_written(statement: Statement) -> bool:
    stamp = parse_stamp(statement.stamp)
    return stamp is not None and stamp.cells == checksum(statement.cells)


def _origin_of(statement: Statement, otherwise: str) -> str:
    """A stamp of any version tells how its answer came about, and whether that was edited."""
    origin, *parts = statement.stamp.split("-")
    if statement.origin == AUDIT or origin not in ORIGINS:
        return AUDIT if statement.origin == AUDIT else otherwise
    return origin if checksum(answered(statement.cells)) in parts else TYPED
