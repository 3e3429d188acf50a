"""A folder's answers, kept in step with their table and with whoever else edits it."""

import getpass
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

from ulda_jax._base.errors import UldaError, UnsavedError, warn
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images.folders import Folder
from ulda_jax.importers.cells import answered
from ulda_jax.importers.sources import IN_MEMORY, Columns, Labels, label_files
from ulda_jax.record.answers import Answers
from ulda_jax.record.drafts import Draft
from ulda_jax.record.draws import Drawn, drawn_so_far
from ulda_jax.record.events import Batch
from ulda_jax.record.history import History
from ulda_jax.record.imports import Imports, adopt_sample
from ulda_jax.record.kept_table import KeptTable, Notice, table_to_keep
from ulda_jax.record.ledger import Ledger
from ulda_jax.record.locating import GONE, Locator
from ulda_jax.record.standing import Standing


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
        self.labeller, self._seed = labeller or _login_name(), seed
        files, locator = label_files(labels), Locator(folder, IN_MEMORY, progress)
        self.path = table_to_keep(files, locator.images, label_column)
        locator.table = self.path or IN_MEMORY
        self._ledger = ledger = Ledger(locator, self.labeller)
        self.lock, self.taught, self.past = ledger.lock, ledger.taught, ledger.past
        self._table = KeptTable(self.path, ledger, label_column) if self.path else None
        self._unkept = None if self.path else next((x for x in files if not x.is_dir()), None)
        self._imports = Imports(ledger, labels, self.path, audit, tags, label_column)
        self._draft: Draft | None = None
        self.readings = 0  # how often the sources have been read
        self._read(strict=True)
        self._check_images()
        self._sync()

    @property
    def history(self) -> History:
        return self._ledger.history

    @property
    def standing(self) -> Standing:
        return self._ledger.standing

    @property
    def locator(self) -> Locator:
        return self._ledger.locator

    @property
    def notices(self) -> dict[str, Notice]:
        """What came of other programs' saving the table."""
        return self._table.notices if self._table else {}

    @property
    def problem(self) -> str:
        """Why the table on disk lags behind the history, if it does."""
        return self._table.problem if self._table else ""

    @property
    def columns(self) -> Columns:
        """The user's own columns, from all the tables."""
        with self.lock:
            others, own = self._imports.columns, self._table.columns() if self._table else {}
            return {h: others.get(h, {}) | own.get(h, {}) for h in others | own}

    def answers(self) -> Answers:
        return Answers.of(self.standing.events, self.standing.tags, self.locator.images)

    def draws(self) -> list[Drawn]:
        return drawn_so_far(self.history, self.standing, self.locator)

    def missing(self) -> list[str]:
        """The answered pictures that are gone. Their rows stay."""
        rows, images = self.standing.rows, self.locator.images
        absent = (name for name in rows.keys() - images.by_name.keys() if not images.entry(name))
        return sorted(name for name in absent if answered(rows[name][0].event.cells))

    def check_exists(self) -> None:
        """For work that only reads labels, where a table that is not there is a slip."""
        if self.path and not self._has_history and not self.path.exists():
            raise UldaError(f"The labels {self.path} do not exist.")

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
                self._draft = draft = self._ledger.draft(action, **details)
                try:
                    yield draft
                finally:
                    self._draft = None
                self._store([] if draft.id in self.history.batches else draft.batches())

    def note(self, **fields: Any) -> Batch:
        """Add a batch that answers nothing. It is stored now only if that copies no labels in."""
        with self.lock:
            self.refresh()
            batch = self._ledger.note(**fields)
            self._ledger.unsaved += self._ledger.add([batch])
            self._sync()
            return batch

    def save(self) -> None:
        """Take in what other programs have saved, and bring both files up to date."""
        with self.lock:
            is_behind = self._ledger.unsaved or self._imports.are_pending
            if self._table and (is_behind or self._table.differs):
                with self.drafting():
                    pass

    def refresh(self) -> None:
        """Take in what other programs have saved. It begins no history where there is none."""
        with self.lock:
            if self._table and not self._draft and self._table.differs:
                self._sync(paths=False)

    def set_folder(self, folder: Folder) -> None:
        """Find the pictures again, after files were added, removed, renamed or changed."""
        with self.lock:
            self._ledger.relocate(Locator(folder, self.locator.table, self.locator.progress))
            if self._draft:  # its context holds the table's lock, and writes the table
                self._draft.standing, self._draft.locator = self.standing, self.locator
            else:
                self._sync()

    @property
    def _has_history(self) -> bool:
        return bool(self._table and self._table.file.history.batches)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Keep other programs from writing, and take in what they have written."""
        with self._table.file.lock() if self._table else nullcontext():
            self._read_changes()
            yield

    def _sync(self, paths: bool = True) -> None:
        """Write only where there is a history, and no other source's labels would be copied in."""
        if self._has_history and not self._imports.are_pending:
            with suppress(UnsavedError), self._locked():  # on a read-only disk, it stays in memory
                return self._store([], paths)
        self._read_changes()
        if self._table:
            self._table.show()

    def _store(self, new: list[Batch], paths: bool = True) -> None:
        if not (table := self._table):
            return self._ledger.store(new, append=lambda batches: None)
        table.check_takes(new)
        self._ledger.store(new, table.append)
        self._imports.forget()
        table.write(paths)

    def _read_changes(self) -> None:
        if self._table and self._table.file.has_changed:
            self._read()

    def _read(self, strict: bool = False) -> None:
        """Histories come before tables, whose rows name versions that the histories have."""
        ledger, table = self._ledger, self._table
        self.readings += 1
        if table:
            table.file.read()
            ledger.follow(table.file.history.batches)
        copies = table.file.conflicted_copies() if table else []
        self._imports.take_histories(copies)
        if len(self.history.tips) > 1:  # a table names one version
            ledger.derive([ledger.note()])
        ledger.pin_digests()
        audited = table.take_in(strict) if table else []
        audited += self._imports.take_labels(copies)
        adopt_sample(ledger, audited, self._seed)
        self._imports.take_corrections()
        if table and strict:
            table.check_takes(ledger.unsaved)

    def _check_images(self) -> None:
        if not (missing := self.missing()):
            return
        total = sum(bool(answered(rows[0].event.cells)) for rows in self.standing.rows.values())
        lacking = (
            f"{len(missing):,} of {total:,} labelled images, such as {missing[0]}, are neither "
            "among the images nor beside the table"
        )
        if any(GONE in name for name in missing):
            lacking += ". Other pictures have some of their names, and do not get their labels"
        if 2 * len(missing) > total and not (self._has_history and len(missing) < total):
            raise UldaError(
                f"{lacking}. Is --images the right folder? Other images need a table of their own."
            )
        warn(f"{lacking}. Their rows are kept, and left out of the fit.")


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
