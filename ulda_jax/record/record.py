"""A folder's answers, kept in step with their table and with whoever else edits it."""

import getpass
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ulda_jax._base.errors import UldaError, UnsavedError, warn
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images.buckets import local_copy
from ulda_jax.images.folders import Folder
from ulda_jax.images.identity import perceptual_hashes
from ulda_jax.images.reports import counted
from ulda_jax.importers import sources
from ulda_jax.importers.cells import AUDIT, answered
from ulda_jax.importers.headings import plain
from ulda_jax.importers.sheets import cell_text
from ulda_jax.importers.sources import Columns, Labels, Source
from ulda_jax.record.answers import Answers
from ulda_jax.record.drafts import Draft
from ulda_jax.record.draws import Drawn, Frame, drawn_so_far, random_order
from ulda_jax.record.events import IMPORT, NOTE, Batch, Draw, Event
from ulda_jax.record.files import HistoryFile, TableFile, history_path
from ulda_jax.record.history import History
from ulda_jax.record.intake import Intake, Taken
from ulda_jax.record.locating import Locator
from ulda_jax.record.standing import Standing
from ulda_jax.record.table_view import TableView


class Notice(NamedTuple):
    """What came of another program's saving the table."""

    text: str
    batch: str = ""  # undoing it puts back what was deleted


class Record:
    """Any thread may call it. No history is begun until an answer is given, or `save` is called.

    The first `.csv` table among `labels` is kept up to date, and need not exist. The others'
    answers are copied in. `Project` describes the arguments.
    """

    def __init__(
        self,
        folder: Folder,
        labels: Labels = None,
        *,
        audit: Labels = None,
        tags: Sequence[str] = (),
        label_column: str = "",
        labeller: str = "",
        seed: int = 0,
        progress: Progress = silent,
    ) -> None:
        self.labeller, self.lock = labeller or _login_name(), threading.RLock()
        self.history, self.standing = History(), Standing()
        self.notices: dict[str, Notice] = {}
        self.problem = ""  # why the table on disk lags behind the history
        self.readings = 0  # how often the sources have been read
        self._label_column, self._seed, self._progress = label_column, seed, progress
        files = sources.label_files(labels)
        tables = (x for x in files if x.suffix.lower() in (".csv", ".tsv") and not x.is_dir())
        self.locator = Locator(folder, sources.IN_MEMORY, progress)
        self.path = next((x for x in tables if not self._holds_predictions(x)), None)
        self.locator = Locator(folder, self.path or sources.IN_MEMORY, progress)
        self._file = TableFile(self.path, self.labeller) if self.path else None
        self._unkept = None if self.path else next((x for x in files if not x.is_dir()), None)
        others = [
            x
            for x in sources.listed(labels)
            if not (isinstance(x, type(self.path)) and x == self.path)
        ]
        self._imports = [(x, False) for x in others] + [(x, True) for x in sources.listed(audit)]
        self._tags, self._view, self._view_is_whole = list(tags), TableView(), True
        self._unsaved: list[Batch] = []
        self._imported_columns: Columns = {}
        self._own_headings: list[str] = []
        self._draft: Draft | None = None
        self._read(strict=True)
        self._check_images()
        self._sync()

    @property
    def columns(self) -> Columns:
        """The user's own columns, from all the tables."""
        found = {heading: dict(texts) for heading, texts in self._imported_columns.items()}
        with self.lock:
            for heading, cells in self._view.own_columns(self._own_headings).items():
                found.setdefault(heading, {}).update(
                    (n, cell_text(x)) for n, x in cells if cell_text(x)
                )
        return found

    def answers(self) -> Answers:
        return Answers.of(self.standing.events, self.standing.tags, self.locator.images)

    def check_exists(self) -> None:
        """For work that only reads labels, where a table that is not there is a slip."""
        if self._file and not self._file.history.batches and not self._file.path.exists():
            raise UldaError(f"The labels {self.path} do not exist.")

    def missing(self) -> list[str]:
        """The answered pictures that are gone. Their rows stay."""
        standing, images = self.standing, self.locator.images
        absent = (
            name for name in standing.rows.keys() - images.by_name.keys() if not images.entry(name)
        )
        return sorted(name for name in absent if answered(standing.rows[name][0].event.cells))

    def draws(self) -> list[Drawn]:
        return drawn_so_far(self.history, self.standing, self.locator)

    def taught(self) -> Callable[[], Standing]:
        """A function that gives what stands now, less the rows lately checked for a target."""
        history, standing, locator = self.history, self.standing, self.locator
        checked = history.checking()[1]

        @cache
        def without_checks() -> Standing:
            with self.lock:
                then = (
                    history if history.version == standing.version else history.at(standing.version)
                )
                return Standing.of(then, lambda x: locator.names(x, history.hashes), checked)

        return without_checks if checked else lambda: standing

    def past(self) -> Callable[[], list[tuple[str, Event]]]:
        """A function that gives every answer up to now, each with its picture's name."""
        history, version, locator = self.history, self.history.version, self.locator

        @cache
        def answers() -> list[tuple[str, Event]]:
            with self.lock:
                then = history if history.version == version else history.at(version)
                events = [then.renamed_event(event) for event in then.live()]
                names = locator.names([then.picture(event) for event in events], history.hashes)
                return [(names[then.picture(event)], event) for event in events]

        return answers

    def _rebuilt(self) -> Standing:
        return Standing.of(self.history, lambda x: self.locator.names(x, self.history.hashes))

    @contextmanager
    def drafting(self, action: str = "", **details: Any) -> Iterator[Draft]:
        """Gives a draft, which is on disk when the context ends. Within another, it is the same."""
        if self._unkept:
            raise UldaError(
                f"New labels cannot be saved in {self._unkept}. Give a .csv table before it, into "
                "which its labels are then copied."
            )
        with self.lock:
            if self._draft:
                self._draft.action = self._draft.action or action
                yield self._draft
                return
            with self._locked():
                self._draft = draft = self._new_draft(action, **details)
                try:
                    yield draft
                finally:
                    self._draft = None
                made = None if draft.id in self.history.batches else draft.batch()
                if made:
                    renamed = made[0].rename[1:] if self.standing.tags else ()
                    self._view.check_takes([*(made[0].tags or ()), *renamed])
                self._store([made[0]] if made else [])
                if made:
                    self._apply(*made)
                self._write_table()

    def note(self, **fields: Any) -> Batch:
        """Add a batch that answers nothing. It is stored now only if that copies no labels in."""
        with self.lock:
            self.refresh()
            self._commit(self._new_draft(NOTE, fields=fields))
            batch = self._unsaved[-1]
            self._sync()
            return batch

    def save(self) -> None:
        """Take in what other programs have saved, and bring both files up to date."""
        with self.lock:
            if self._file and (self._unsaved or self._view.changed or self._file.has_changed):
                with self.drafting():
                    pass

    def refresh(self) -> None:
        """Take in what other programs have saved. It begins no history where there is none."""
        with self.lock:
            if self._file and not self._draft and (self._view.changed or self._file.has_changed):
                self._sync(paths=False)

    def set_folder(self, folder: Folder) -> None:
        """Find the pictures again, after files were added, removed, renamed or changed."""
        with self.lock:
            self.locator = Locator(folder, self.path or sources.IN_MEMORY, self._progress)
            self.standing = self._rebuilt()
            self._sync()

    def _holds_predictions(self, path: Path) -> bool:
        if history_path(path).exists() or not path.exists() or not local_copy(path).stat().st_size:
            return False
        return not sources.can_be_kept(path, self.locator.images, self._label_column)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._file.lock() if self._file else nullcontext():
            if self._file and self._file.has_changed:
                self._read()
            yield

    def _sync(self, paths: bool = True) -> None:
        """Write only where there is a history, and no other source's labels would be copied in."""
        if not self._file:
            return
        if self._file.history.batches and not self._imports:
            with suppress(UnsavedError), self._locked():  # on a read-only disk, it stays in memory
                self._store([])
                self._write_table(paths)
        if self._file.has_changed:
            self._read()
        self._show()

    def _new_draft(self, action: str, **details: Any) -> Draft:
        return Draft(self.history, self.standing, self.locator, self.labeller, action, **details)

    def _commit(self, draft: Draft) -> None:
        """Add a batch in memory. It is stored with the next answer."""
        if made := draft.batch():
            self._unsaved.append(made[0])
            self._apply(*made)

    def _apply(self, batch: Batch, names: Sequence[str]) -> None:
        self.history.add(batch)
        only_answers = not (batch.undoes or batch.rename)
        self.standing = self.standing.after(batch, names) if only_answers else self._rebuilt()

    def _store(self, new: list[Batch]) -> None:
        """Each picture that is new to the history gets its perceptual hash there."""
        if not (batches := self._unsaved + new):
            return
        history, events = self.history, [event for batch in batches for event in batch.events]
        names = self.locator.names([history.picture(event) for event in events], history.hashes)
        pictures = {event.id: history.picture(event) for event in events}
        found = dict(
            zip(pictures, self.locator.digests(names[x] for x in pictures.values()), strict=True)
        )
        unhashed = {
            names[pictures[e]]: x for e, x in found.items() if x and x not in history.hashes
        }
        looks = perceptual_hashes(
            [e for name in unhashed if (e := self.locator.images.entry(name))]
        )
        last = batches[-1]
        batches[-1] = last._replace(
            hashes={**last.hashes, **{unhashed[name]: x for name, x in looks.items()}}
        )
        if self._file:
            self._file.history.append(batches, self._label_column)
            self._imports, self._tags = [], []
        history.learn(batches[-1])
        self._unsaved = []

    def _show(self) -> None:
        def meaning(path: str) -> str:
            with suppress(UldaError):
                return (self.locator.images.find(path, self.path or sources.IN_MEMORY) or (path,))[
                    0
                ]
            return path

        if self._file:
            self._view.show(
                self.standing, lambda event: self.history.picture(event).digest, meaning
            )

    def _write_table(self, paths: bool = True) -> None:
        """Two programs may know one folder by different paths, and must not take turns at it."""
        self._show()
        view, version = self._view, self.history.version
        if (
            self._file
            and self._view_is_whole
            and version
            and (view.changed or (paths and view.moved))
        ):
            try:
                self._file.write(view.render(version))
                view.changed, view.moved, self.problem = False, False, ""
            except (UldaError, OSError) as error:
                self.problem = (
                    f"{error} If a spreadsheet has it open, close that. New labels are safe in "
                    f"{self._file.history.path.name} meanwhile."
                )

    def _read(self, strict: bool = False) -> None:
        """Take in the files. Unless `strict`, a table that cannot be read is left alone."""
        file, known = self._file, list(self.history.batches.values())
        self.readings += 1
        if file:
            file.read()
        stored = {batch.id: batch for batch in file.history.batches} if file else {}
        # What only the sources gave is read again. What the file has lost is put back.
        again = {x.id for x in self._unsaved if x.action != NOTE or (x.draw and x.draw.brought)}
        self._unsaved = [
            batch for batch in known if batch.id not in stored and batch.id not in again
        ]
        if again:
            self.history = History()
        changed = [self.history.add(batch) for batch in (*stored.values(), *self._unsaved)]
        others = self._imports + [
            (path, False) for path in (file.conflicted_copies() if file else ())
        ]
        for path in sources.label_files([source for source, _ in others]):
            changed += self._take_history(path if path.suffix == ".jsonl" else history_path(path))
        if again or any(changed):
            self.standing = self._rebuilt()
        if len(self.history.tips) > 1:  # a table names one version
            self._commit(self._new_draft(NOTE, fields={"queue": ""}))
        self._pin_digests()
        asked = self._take_table(strict)
        self._take_sources(
            [(x, audit) for x, audit in others if getattr(x, "suffix", "") != ".jsonl"], asked
        )

    def _take_history(self, path: Path) -> list[bool]:
        if path.suffix == ".jsonl" and (path, False) in self._imports_paths() and not path.exists():
            raise UldaError(f"The labels {path} do not exist.")
        (other := HistoryFile(path, path.name.removesuffix(".history.jsonl"))).read()
        new = [batch for batch in other.batches if self.history.add(batch)]
        self._unsaved += new
        return [bool(new)]

    def _imports_paths(self) -> list[tuple[Path, bool]]:
        return [(x, False) for x in sources.label_files([source for source, _ in self._imports])]

    def _pin_digests(self) -> None:
        """An answer whose picture could not be read at the time belongs to the first that can."""
        blind = [e for e in self.history.events.values() if not self.history.picture(e).digest]
        names = self.locator.names([event.picture for event in blind], {})
        digests = zip(blind, self.locator.digests(names[e.picture] for e in blind), strict=True)
        if found := {event.id: digest for event, digest in digests if digest}:
            entries = {
                d: e
                for x in blind
                if (d := found.get(x.id)) and (e := self.locator.images.entry(names[x.picture]))
            }
            looks = perceptual_hashes(list(entries.values()))
            hashes = {digest: looks[e.name] for digest, e in entries.items() if e.name in looks}
            self._commit(self._new_draft(NOTE, fields={"digests": found, "hashes": hashes}))

    def _take_table(self, strict: bool) -> list[str]:
        """Returns the pictures that its rows mark as an audit's."""
        file, self._view, self._view_is_whole, self.problem = self._file, TableView(), True, ""
        self._own_headings = []
        if not (file and file.content):
            if file and file.history.batches:
                warn(f"{self.path} is gone, so its labels are taken from its history, beside it.")
            return []
        column = file.history.label_column
        try:
            source = sources.read_source(
                file.path, self.locator.images, self._label_column or column
            )
            if not source.table:
                raise UldaError(f"{self.path} holds predictions now, and no longer your labels.")
            if column and plain(column) in map(plain, source.table.columns.others):
                raise UldaError(
                    f"The history of {self.path} follows its column {column}. For "
                    f"{self._label_column}, copy the table."
                )
            taken = self._take(source, kept=True)
        except (UldaError, OSError) as error:
            if strict:
                raise
            self._view_is_whole = False
            self.problem = f"{error} It is left alone, and new labels are safe in its history."
            return []
        self._view, self._own_headings = (
            TableView(source.table, taken.rows),
            list(source.own_columns()),
        )
        self._view.changed = any(
            r.stamp and r.stamp.version != self.history.version for r in taken.rows
        )
        return [row.name for row in taken.rows if row.statement.origin == AUDIT]

    def _take_sources(self, given: Sequence[tuple[Any, bool]], asked: list[str]) -> None:
        read = [
            (sources.read_source(x, self.locator.images, self._label_column), audit)
            for x, audit in given
        ]
        if corrected := next(
            (source for source, audit in read if audit and source.predictions), None
        ):
            raise UldaError(
                f"{corrected.path} holds predictions, whose corrections are no random sample. Draw "
                "an audit with `suggest --audit=50`."
            )
        for source, audit in (pair for pair in read if not pair[0].predictions):
            statements = (
                [s._replace(origin=AUDIT) for s in source.statements]
                if audit
                else source.statements
            )
            rows = self._take(source._replace(statements=statements)).rows
            asked += [row.name for row in rows if row.statement.origin == AUDIT]
            for heading, at in source.own_columns().items():
                texts = ((row.name, cell_text(row.statement.line[at])) for row in rows)
                self._imported_columns.setdefault(heading, {}).update(x for x in texts if x[1])
        if self._tags:
            self._take(Source(sources.IN_MEMORY, [], self._tags))
        self._adopt_sample(asked)
        for source in (source for source, _ in read if source.predictions):
            for repeated in (True, False):
                statements = [s for s in source.statements if s.repeated == repeated]
                self._take(
                    source._replace(statements=statements, checks=source.checks and not repeated)
                )

    def _take(self, source: Source, kept: bool = False) -> Taken:
        draft = self._new_draft(IMPORT, checks=source.checks or None)
        disputes = len(self.standing.disputes)
        taken = Intake(draft, source, source.path.name, kept).take()
        if kept and any(
            row.stamp and row.stamp.version in self.history.batches for row in taken.rows
        ):
            draft.action = "edit the table"
        self._view.check_takes(() if kept else draft.fields.get("tags", ()))
        self._commit(draft)
        name, restored, erased = source.path.name, len(taken.restored), len(taken.erased)
        if kept and restored:
            text = f"{name} was saved from an older copy. Its edits are kept, and"
            back = f"{counted(restored, 'later answer')}, such as that for {taken.restored[0]},"
            self._tell("restored", Notice(f"{text} {back} came back from its history."))
        if erased:
            text = f"{name} was saved without {erased:,} of its answers, which count as deleted."
            self._tell("erased", Notice(f"{text} Its history still has them.", draft.id))
        if (more := len(self.standing.disputes) - disputes) > 0:
            warn(
                f"{name} disagrees with other answers about {counted(more, 'image')}. A disputed "
                "image is left out of the fit until you label it again."
            )
        return taken

    def _tell(self, kind: str, notice: Notice) -> None:
        if self.notices.get(kind) != notice:
            self.notices = self.notices | {kind: notice}
            warn(notice.text)

    def _adopt_sample(self, asked: list[str]) -> None:
        """An audit's answers that belong to no draw get one, as of now."""
        history, standing, locator = self.history, self.standing, self.locator
        audited = [history.picture(e) for e in history.events.values() if e.origin == AUDIT]
        if not (asked or audited):
            return
        names, earlier = (
            locator.names(audited, history.hashes),
            drawn_so_far(history, standing, locator),
        )
        asked = list(dict.fromkeys([*asked, *(names[picture] for picture in audited)]))
        drawn = {name for one in earlier for name in one.names}
        if loose := [
            name for name in asked if name not in drawn and name in locator.images.by_name
        ]:
            # As they were before the audit: another head may lie under its answer.
            heads = ((name, standing.heads(name)) for name in standing.rows)
            others = {
                name: h for name, some in heads for h in some if h.origin != AUDIT or name in drawn
            }
            order = random_order(locator.full_digests(), self._seed)
            draw: Draw = Frame(locator, order, others, standing.tags, earlier).adopt(loose)
            if draw.pictures:
                self._commit(self._new_draft(IMPORT, fields={"draw": draw}))

    def _check_images(self) -> None:
        if not (missing := self.missing()):
            return
        total = sum(bool(answered(rows[0].event.cells)) for rows in self.standing.rows.values())
        lacking = (
            f"{len(missing):,} of {total:,} labelled images, such as {missing[0]}, are neither "
            "among the images nor beside the table"
        )
        if any(name.endswith(")") and " (gone " in name for name in missing):
            lacking += ". Other pictures have some of their names, and do not get their labels"
        stored = self._file and self._file.history.batches
        if 2 * len(missing) > total and not (stored and len(missing) < total):
            raise UldaError(
                f"{lacking}. Is --images the right folder? Other images need a table of their own."
            )
        warn(f"{lacking}. Their rows are kept, and left out of the fit.")


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
