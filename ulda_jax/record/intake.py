"""Turning what a saved table or any other source says into a draft's events."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from ulda_jax._base.errors import UldaError, warn
from ulda_jax.importers.autoformat import unformatted
from ulda_jax.importers.cells import (
    ACCEPTED,
    AUDIT,
    IMPORTED,
    LABEL,
    ORIGINS,
    TAG,
    TYPED,
    Cells,
    answered,
)
from ulda_jax.importers.sources import Source, Statement
from ulda_jax.importers.spellings import respelling
from ulda_jax.record.drafts import Draft
from ulda_jax.record.events import Picture
from ulda_jax.record.merge import Case, SavedRow, Verdict, Version, changes, merge
from ulda_jax.record.stamps import Stamp, checksum, parse_stamp, path_checksum
from ulda_jax.record.standing import Standing
from ulda_jax.record.version_1 import migrated_id


class Taken(NamedTuple):
    rows: list[SavedRow]
    restored: list[str]  # the pictures whose later answers the source lacks
    erased: list[str]  # those whose answers it takes away


class Intake:
    """Adds to a draft what is new in one source. Only the table that is `kept` can delete."""

    def __init__(self, draft: Draft, source: Source, title: str, kept: bool) -> None:
        self._draft, self._source, self._title, self._kept = draft, source, title, kept
        self._history, self._standing, self._locator = draft.history, draft.standing, draft.locator
        self._at = cache(self._standing_at)
        self._rows_at = cache(self._rows_in)

    def take(self) -> Taken:
        rows, history = self._named_rows(), self._history
        named = {row.stamp.version for row in rows if row.stamp} & history.batches.keys()
        versions = sorted(named, key=history.place.__getitem__)
        self._copy = versions[-1] if versions else ""
        verdicts = list(merge(rows, versions, self._rows_at, self._rows_at(history.version)))
        self._meant = self._spelling(verdicts)
        self._take_tags()
        taken, moved = Taken(rows, [], []), {s.stamp for s in self._source.statements}
        for case, name, saved, base in verdicts:
            if case == Case.ELSEWHERE and saved:
                (self._correct if self._source.predictions else self._add)(saved)
            elif case == Case.EDITED and saved and base:
                self._edit(saved, base.event.cells, [head.id for head in base.heads])
            elif case == Case.DELETED and base and self._kept:
                if self._is_news(self._copy, row := (base.event.id, "")):
                    self._draft.add(name, None, TYPED, base.heads, source=self._copy, row=row)
            elif case == Case.PUT_BACK or (base and self._is_outdated(name, base.event.cells)):
                taken.restored.append(name)
        moved = (
            {stamp.event for text in moved if (stamp := parse_stamp(text))}
            if self._draft.events
            else moved
        )
        for name, events in self._draft.events.items():
            before = self._standing.event(name)
            lost = before and answered(before.cells).keys() - answered(events[-1].cells).keys()
            if before and lost and before.id in events[-1].replaces:
                # A row whose path was repaired has only moved.
                taken.erased.extend(
                    [name] * (events[-1].cells is not None or before.id not in moved)
                )
        if self._draft.events:
            self._draft.fields["keys"] = self._source.keys()
        return taken

    def _standing_at(self, version: str) -> Standing:
        if version == self._history.version:
            return self._standing
        hashes = self._history.hashes
        return Standing.of(self._history.at(version), lambda x: self._locator.names(x, hashes))

    def _rows_in(self, version: str) -> Version:
        rows = self._at(version).rows.items()
        return {row.event.id: (name, row) for name, some in rows for row in some}

    def _is_outdated(self, name: str, cells: Cells | None) -> bool:
        return all(row.event.cells != cells for row in self._standing.rows.get(name, ()))

    def _is_news(self, source: str, row: Sequence[str]) -> bool:
        """A source's row counts once, however often the source is saved or given again."""
        return self._history.said.get((source, row[0])) != row[1]

    def _named_rows(self) -> list[SavedRow]:
        """A stamped row is about the picture that it was written for, wherever that is now."""
        history, statements = self._history, self._source.statements
        stamps, pictures = self._stamps(), dict[int, Picture]()
        for at, (statement, stamp) in enumerate(zip(statements, stamps, strict=True)):
            if stamp and stamp.path == path_checksum(statement.path):
                event = history.events.get(stamp.event)
                elsewhere = None if event else Picture(self._find(statement)[0], stamp.digest)
                pictures[at] = history.picture(event) if event else elsewhere  # type: ignore[assignment]
        named = [history.events[s.event] for s in stamps if s and s.event in history.events]
        names = self._locator.names(
            [*pictures.values(), *map(history.picture, named)], history.hashes
        )
        rows, guesses, firsts = [], [], dict[tuple[str, bool], dict[str, Statement]]()
        for at, (statement, stamp) in enumerate(zip(statements, stamps, strict=True)):
            name, guessed = (
                (names[pictures[at]], False) if at in pictures else self._find(statement)
            )
            if stamp and at not in pictures:  # its path was respelt, or now names another picture
                event = history.events.get(stamp.event)
                stamp = stamp if event and names[history.picture(event)] == name else None
            if not stamp and statement.cells:
                guesses += [f"{statement.path} is taken for {name}"] * guessed
                _check_agreement(
                    name, statement, firsts.setdefault((name, statement.origin == AUDIT), {})
                )
            rows.append(SavedRow(name, statement, stamp))
        if guesses:
            where = f"{len(guesses):,} paths in {self._source.path}"
            warn(f"{where} match an image only in part: {guesses[0]}.")
        return rows

    def _stamps(self) -> list[Stamp | None]:
        """A table from before versions were named is of the version of its newest event."""
        history, statements = self._history, self._source.statements
        stamps, old = [parse_stamp(statement.stamp) for statement in statements], {}
        for at, statement in enumerate(statements):
            if statement.stamp and not stamps[at]:
                paths = (statement.path, self._find(statement)[0])
                ids = (migrated_id(statement.stamp, path) for path in paths)
                if known := next((x for x in ids if x in history.events), None):
                    old[at] = history.events[known]
        newest = max(
            (event.id for event in old.values()), key=history.place.__getitem__, default=""
        )
        for at, event in old.items():
            checks = path_checksum(statements[at].path), checksum(event.cells)
            stamps[at] = Stamp(event.origin, newest, event.id, "", *checks, event.labeller)
        return stamps

    def _find(self, statement: Statement) -> tuple[str, bool]:
        """A row whose image is gone goes by its path as it is."""
        try:
            found = self._locator.images.find(statement.path, self._source.path)
        except UldaError as error:
            if statement.cells or statement.origin == AUDIT:
                raise UldaError(f"{statement.where}: {error}") from error
            found = None
        return found or (statement.path.strip(" ").replace("\\", "/"), False)

    def _spelling(self, verdicts: Sequence[Verdict]) -> Callable[[Cells], dict[str, str]]:
        """From cells as a person saved them, to what they mean in today's names."""
        saved = [(v.case, v.saved) for v in verdicts if v.saved and v.case != Case.UNCHANGED]
        written = {r.statement.cells.get(LABEL, "") for _, r in saved if _as_written(r.statement)}
        # A class may be given a new spelling in the table, in all its rows at once.
        stays = (v.base.event.cells for v in verdicts if v.base and v.case != Case.EDITED)
        classes = {cells.get(LABEL, "") for cells in stays if cells} if saved else set()
        classes = (
            classes | written if self._kept and self._copy else {*self._standing.counts, *written}
        )
        # Classes that have keys of their own were made separately in the app.
        classes |= {*{key: name for name, key in self._source.keys().items()}.values()}
        classes |= self._source.exact()
        known = (
            {*self._standing.counts, *self._at(self._copy).counts}
            if self._copy
            else self._standing.counts
        )
        unformat = cache(lambda label: unformatted(label, known))
        labels = (unformat(row.statement.cells.get(LABEL, "")) for _, row in saved)
        spell = respelling(labels, classes - {""})
        in_use = {*self._standing.counts, *(TAG + tag for tag in self._standing.tags)}

        def meant(cells: Cells) -> dict[str, str]:
            spelt = {c: spell(unformat(x)) if c == LABEL and x else x for c, x in cells.items()}
            if self._copy or not in_use.issuperset(spelt.get(LABEL, c) for c in spelt):
                return self._history.renamed_cells(spelt, self._copy)
            return spelt

        return meant

    def _take_tags(self) -> None:
        """Columns that were added are new tags. In the kept table, those that were removed go."""
        saved = [c.removeprefix(TAG) for c in self._meant({TAG + x: "" for x in self._source.tags})]
        before = self._at(self._copy).tags if self._copy else ()
        before = [self._history.renamed(tag, self._copy) for tag in before]
        tags = [
            tag
            for tag in self._standing.tags
            if tag in saved or tag not in before or not self._kept
        ]
        tags += [tag for tag in saved if tag not in tags and tag not in before]
        if tags != list(self._standing.tags):
            self._draft.fields["tags"] = tags

    def _edit(self, saved: SavedRow, base: Cells | None, seen: Sequence[str]) -> None:
        assert saved.stamp
        source, row = saved.stamp.version, (saved.stamp.event, checksum(saved.statement.cells))
        if not self._is_news(source, row):
            return
        heads = self._standing.heads(saved.name)
        earlier = [head.id for head in heads if head.source == source and head.row[0] == row[0]]
        edited = changes(base, saved.statement.cells)
        # A cell that an earlier save of this copy changed may have been changed back since.
        edited = self._meant(dict(saved.statement.cells) | edited if earlier else edited)
        origin = AUDIT if saved.stamp.origin == AUDIT else TYPED
        details: dict[str, Any] = {"source": source, "row": row}
        # The other rows of a dispute are not this row's to replace.
        shown = {head.id for head in self._at(source).heads(saved.name)} - {*seen}
        mine = self._draft.labeller if self._kept else None
        replaced = [
            head
            for head in heads
            if head.id in (*seen, *earlier) or (head.labeller == mine and head.id not in shown)
        ]
        details |= {} if self._kept else {"labeller": self._title}
        self._draft.add(saved.name, edited, origin, replaced, **details)

    def _add(self, saved: SavedRow) -> None:
        """An answer from elsewhere adds a label or opens a dispute."""
        name, statement, stamp = saved
        heads, cells = self._standing.heads(name), self._meant(statement.cells)
        if stamp and _as_written(statement):  # it keeps its id, as if its history had come too
            if stamp.event not in self._history.events and cells:
                there = self._locator.images.entry(name)
                picture = Picture("") if there else Picture(statement.path, stamp.digest)
                details = {"id": stamp.event, "labeller": stamp.labeller, "picture": picture}
                self._draft.add(name, cells, stamp.origin, **details)
            return
        source = self._copy or self._title
        place = name if self._source.path.is_dir() and not statement.line else statement.path
        row = (place + " (audit)" * (statement.origin == AUDIT), checksum(statement.cells))
        if (
            not cells
            or not self._is_news(source, row)
            or any(e.row == row for e in self._draft.events.get(name, ()))
        ):
            return
        if self._kept and statement.origin != AUDIT and not self._is_outdated(name, cells):
            return
        origin = _origin_of(statement, TYPED if self._copy else IMPORTED)
        # A spreadsheet that stays open saves a row that was typed into it again, with no stamp.
        again = [h for h in heads if h.source == self._copy != "" and h.row[0] == row[0]]
        labeller = self._draft.labeller if self._kept and self._copy else self._title
        details = {"source": source, "row": row, "labeller": labeller}
        if stamp and not self._locator.images.entry(name):
            details["picture"] = Picture(statement.path, stamp.digest)
        self._draft.add(
            name, cells, origin, [*again, *(h for h in heads if not answered(h.cells))], **details
        )

    def _correct(self, saved: SavedRow) -> None:
        """A row of our predictions replaces what it showed. Any later answer stays."""
        name, statement, _ = saved
        heads, cells = self._standing.heads(name), self._meant(statement.cells)
        row = (statement.path + " (repeated)" * statement.repeated, checksum(statement.cells))
        given = {column for head in heads for column in answered(head.cells)}
        yielding = cells.keys() if statement.repeated else statement.accepted
        cells = {c: text for c, text in cells.items() if not (c in yielding and c in given)}
        known = statement.repeated and (heads or name in self._answered_paths())
        if not cells or known or not self._is_news(self._title, row):
            return
        shown = self._meant(statement.corrects)
        replaced = [
            head
            for head in heads
            if head.source == self._title
            or all(
                text in (shown.get(c), cells.get(c, text))
                for c, text in answered(head.cells).items()
            )
        ]
        origin = ACCEPTED if cells.keys() <= {*statement.accepted} else statement.origin
        details = {"confirmed": statement.confirmed, "source": self._title, "row": row}
        self._draft.add(name, cells, origin, replaced, statement.accepted, **details)

    @cache  # noqa: B019
    def _answered_paths(self) -> set[str]:
        """A picture that had one of these names may have another now."""
        return {event.path for event in self._history.events.values()}


def _as_written(statement: Statement) -> bool:
    stamp = parse_stamp(statement.stamp)
    return stamp is not None and stamp.cells == checksum(statement.cells)


def _origin_of(statement: Statement, otherwise: str) -> str:
    """A stamp of any version tells how its answer came about, and whether that was edited."""
    origin, *parts = statement.stamp.split("-")
    if statement.origin == AUDIT or origin not in ORIGINS:
        return AUDIT if statement.origin == AUDIT else otherwise
    return origin if checksum(answered(statement.cells)) in parts else TYPED


def _check_agreement(name: str, new: Statement, firsts: dict[str, Statement]) -> None:
    for column, text in answered(new.cells).items():
        if (first := firsts.setdefault(column, new)).cells[column] != text:
            tag = "" if column == LABEL else f"{column.removeprefix(TAG)}: "
            raise UldaError(
                f"{new.where}: {name} is labelled '{tag}{text}', but "
                f"'{tag}{first.cells[column]}' in {first.where}."
            )
