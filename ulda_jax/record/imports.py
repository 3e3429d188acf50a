"""Copying in answers from elsewhere: other tables and folders, and other people's histories."""

from collections.abc import Sequence
from pathlib import Path

from ulda_jax._base.errors import UldaError, warn
from ulda_jax.importers.cells import AUDIT
from ulda_jax.importers.sheets import cell_text
from ulda_jax.importers.sources import (
    IN_MEMORY,
    Columns,
    Labels,
    Source,
    label_files,
    listed,
    read_source,
)
from ulda_jax.record.corrections import Corrections
from ulda_jax.record.draws import Frame, drawn_so_far, random_order
from ulda_jax.record.events import IMPORT
from ulda_jax.record.files import HistoryFile, history_path, table_name
from ulda_jax.record.intake import Intake
from ulda_jax.record.ledger import Ledger


class Imports:
    """The sources beside the table that is kept. They are taken in until that has stored them."""

    def __init__(
        self,
        ledger: Ledger,
        labels: Labels,
        kept: Path | None,
        audit: Labels,
        tags: Sequence[str],
        label_column: str,
    ) -> None:
        self._ledger, self._tags, self._label_column = ledger, list(tags), label_column
        self.columns: Columns = {}
        others = [x for x in listed(labels) if not (isinstance(x, type(kept)) and x == kept)]
        self._files = label_files([*others, *listed(audit)])
        if absent := [path for path in self._files if not path.exists()]:
            raise UldaError(f"The labels {absent[0]} do not exist.")
        sources = [self._read(x) for x in others if not _is_history(x)]
        sources += [_as_audit(self._read(x)) for x in listed(audit)]
        self._sources = _titled(sources, kept)

    @property
    def are_pending(self) -> bool:
        return bool(self._sources or self._files)

    def forget(self) -> None:
        """Call it once the history has stored what they say."""
        self._sources, self._files, self._tags = {}, [], []

    def take_histories(self, conflicted_copies: Sequence[Path]) -> None:
        """Those that were given, and any that lies beside a table that was."""
        for path in (*self._files, *conflicted_copies):
            path = path if _is_history(path) else history_path(path)
            (file := HistoryFile(path, table_name(path))).read()
            self._ledger.derive(file.batches)

    def take_labels(self, conflicted_copies: Sequence[Path]) -> list[str]:
        """Returns the pictures that are marked as an audit's."""
        audited = []
        for title, source in self._sources.items():
            audited += [] if source.predictions else self._take(source, title)
        for path in (x for x in conflicted_copies if not _is_history(x)):
            try:
                audited += self._take(self._read(path), path.name, conflicted=True)
            except (UldaError, OSError) as error:  # nobody gave it, so it must not stop the work
                warn(f"The conflicted copy {path.name} is not merged. {error}")
        if self._tags:
            self._take(Source(IN_MEMORY, [], self._tags), IN_MEMORY.name)
        return audited

    def take_corrections(self) -> None:
        """Of our predictions. The labels that they repeat come first, as they did in time."""
        for title, source in self._sources.items():
            for repeated in (True, False) if source.predictions else ():
                statements = [x for x in source.statements if x.repeated == repeated]
                checks = source.checks and not repeated
                self._take(source._replace(statements=statements, checks=checks), title)

    def _read(self, source: object) -> Source:
        return read_source(source, self._ledger.locator.images, self._label_column)

    def _take(self, source: Source, title: str, conflicted: bool = False) -> list[str]:
        intake = Corrections if source.predictions else Intake
        taken = intake(self._ledger, source, title, conflicted=conflicted).take()
        for heading, at in source.own_columns().items():
            texts = ((row.name, cell_text(row.statement.line[at])) for row in taken.rows)
            self.columns.setdefault(heading, {}).update(pair for pair in texts if pair[1])
        return taken.audited


def adopt_sample(ledger: Ledger, marked: Sequence[str], seed: int) -> None:
    """An audit's rows and answers that belong to no draw get one, as of now."""
    history, standing, locator = ledger.history, ledger.standing, ledger.locator
    audited = ledger.names_of(event for event in history.events.values() if event.origin == AUDIT)
    drawn = [picture for x in history.batches.values() if x.draw for picture in x.draw.pictures]
    drawn_names = set(map(ledger.names(drawn).__getitem__, drawn))
    names = dict.fromkeys([*marked, *audited])
    if loose := [x for x in names if x not in drawn_names and x in locator.images.by_name]:
        # As they were before the audit: another head may lie under its answer.
        before = {
            name: head
            for name in standing.rows
            for head in standing.heads(name)
            if head.origin != AUDIT or name in drawn_names
        }
        order = random_order(locator.full_digests(), seed)
        earlier = drawn_so_far(history, standing, locator)
        draw = Frame(locator, order, before, standing.tags, earlier).adopt(loose)
        if draw.pictures:
            ledger.derive([ledger.note(draw=draw)._replace(action=IMPORT)])


def _is_history(source: object) -> bool:
    return getattr(source, "suffix", "") == ".jsonl"


def _as_audit(source: Source) -> Source:
    if source.predictions:
        raise UldaError(
            f"{source.path} holds predictions, whose corrections are no random sample. Draw an "
            "audit with `suggest --audit=50`."
        )
    return source._replace(statements=[x._replace(origin=AUDIT) for x in source.statements])


def _titled(sources: Sequence[Source], kept: Path | None) -> dict[str, Source]:
    """A source goes by its name. Two people's tables of one name must not be taken for one."""
    names = [source.path.name for source in sources] + ([kept.name] if kept else [])
    titled: dict[str, Source] = {}
    for number, source in enumerate(sources, 1):
        title, folder = source.path.name, source.path.parent.name
        if names.count(title) > 1 and folder:
            title = f"{folder}/{title}"
        titled[f"{title} {number}" if title in titled else title] = source
    return titled
