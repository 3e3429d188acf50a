"""The one table that is kept up to date: taking in its edits, and writing it back."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ulda_jax._base.errors import UldaError, warn
from ulda_jax.images.reports import counted
from ulda_jax.importers.headings import plain
from ulda_jax.importers.names import ImageIndex
from ulda_jax.importers.sources import Columns, can_be_kept, read_source
from ulda_jax.record.changed_lines import changed_lines
from ulda_jax.record.events import Batch
from ulda_jax.record.files import TableFile, history_path
from ulda_jax.record.intake import Intake, Taken
from ulda_jax.record.ledger import Ledger
from ulda_jax.record.table_columns import check_takes
from ulda_jax.record.table_view import TableView


class Notice(NamedTuple):
    """What came of another program's saving the table."""

    text: str
    batch: str = ""  # undoing it puts back what was deleted


def table_to_keep(files: Sequence[Path], images: ImageIndex, label_column: str) -> Path | None:
    """The first `.csv` or `.tsv` file that holds neither predictions nor boxes."""
    for path in (x for x in files if x.suffix.lower() in (".csv", ".tsv") and not x.is_dir()):
        is_ours = history_path(path).exists() or not (path.exists() and path.stat().st_size)
        if is_ours or can_be_kept(path, images, label_column):
            return path
    return None


class KeptTable:
    """`problem` says why the file lags behind the history, if it does."""

    def __init__(self, path: Path, ledger: Ledger, label_column: str) -> None:
        self.file, self.problem = TableFile(path, ledger.labeller), ""
        self.notices: dict[str, Notice] = {}
        self._ledger, self._label_column = ledger, label_column
        self._view: TableView | None = None  # None while the file cannot be read
        self._headings: list[str] = []  # of the user's own columns

    @property
    def differs(self) -> bool:
        """Whether there is anything to take in or to write."""
        return bool(self._view and self._view.changed) or self.file.has_changed

    def columns(self) -> Columns:
        return self._view.own_columns(self._headings) if self._view else {}

    def check_takes(self, batches: Sequence[Batch]) -> None:
        """Refuse batches whose tags the table has no room for."""
        tags = [tag for batch in batches for tag in batch.tags or ()]
        if self._ledger.standing.tags:
            tags += [batch.rename[1] for batch in batches if batch.rename]
        if self._view:
            check_takes(self._view.table, tags)

    def append(self, batches: Sequence[Batch]) -> None:
        self.file.history.append(batches, self._label_column)

    def show(self) -> None:
        """Bring the rows up to date, in memory."""
        ledger = self._ledger
        if self._view:
            self._view.show(ledger.standing, ledger.changed, ledger.history.picture, self._image_at)
        ledger.changed = []

    def write(self, paths: bool) -> None:
        """Without `paths`, it is not written only for their sake.

        Two programs may know one folder by different paths, and must not take turns at it.
        """
        self.show()
        view, version = self._view, self._ledger.history.version
        if not (view and version and (view.changed or (paths and view.moved))):
            return
        try:
            self.file.write(view.render(version))
            view.changed, view.moved, self.problem = False, False, ""
        except (UldaError, OSError) as error:
            self.problem = (
                f"{error} If a spreadsheet has it open, close that. New labels are safe in "
                f"{self.file.history.path.name} meanwhile."
            )

    def take_in(self, strict: bool) -> list[str]:
        """Merge the file as it was last read. Returns the pictures that it marks as an audit's.

        Unless `strict`, a table that cannot be read is left alone.
        """
        self.problem, version = "", self._ledger.history.version
        if not self.file.content:
            self._view, self._headings = TableView(), []
            if self.file.history.batches:
                warn(f"{self.file.path} is gone, so its labels are taken from its history.")
            return []
        try:
            view, taken = self._take_changed_lines() or self._take_all()
        except (UldaError, OSError) as error:
            if strict:
                raise
            self._view = None
            self.problem = f"{error} It is left alone, and new labels are safe in its history."
            return []
        self._view, view.moved = view, False
        view.changed = bool(taken.batch or {*taken.versions} - {version})
        self._tell(taken)
        return taken.audited

    def _take_all(self) -> tuple[TableView, Taken]:
        path, column = self.file.path, self.file.history.label_column
        source = read_source(path, self._ledger.locator.images, self._label_column or column)
        if not source.table:
            raise UldaError(f"{path} holds predictions now, and no longer your labels.")
        if column and plain(column) in map(plain, source.table.columns.others):
            raise UldaError(
                f"The history of {path} follows its column {column}. For {self._label_column}, "
                "copy the table."
            )
        taken = Intake(self._ledger, source, path.name, kept=True).take()
        self._headings = list(source.own_columns())
        return TableView(source.table, taken.rows), taken

    def _take_changed_lines(self) -> tuple[TableView, Taken] | None:
        """The same as `_take_all`, but quicker. On any error, that finds the row to name."""
        self.show()
        view, versions = self._view, self._ledger.history.batches
        with suppress(UldaError):
            if view and (found := changed_lines(view, self.file.content, versions)):
                title = self.file.path.name
                taken = Intake(self._ledger, found.source, title, True, found.rest).take()
                view.replace_lines(found.lines, found.gone, taken.rows)
                return view, taken
        return None

    def _tell(self, taken: Taken) -> None:
        name, notices = self.file.path.name, {}
        if restored := taken.restored:
            notices["restored"] = Notice(
                f"{name} was saved from an older copy. Its edits are kept, and "
                f"{counted(len(restored), 'later answer')}, such as that for {restored[0]}, came "
                "back from its history."
            )
        if taken.erased:
            notices["erased"] = Notice(
                f"{name} was saved without {len(taken.erased):,} of its answers, which count as "
                "deleted. Its history still has them.",
                taken.batch,
            )
        for kind, notice in notices.items():
            if self.notices.get(kind) != notice:
                warn(notice.text)
        self.notices = self.notices | notices

    def _image_at(self, path: str) -> str:
        with suppress(UldaError):
            if found := self._ledger.locator.images.find(path, self.file.path):
                return found.name
        return path
