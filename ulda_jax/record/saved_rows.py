"""Finding which picture each row of a source is about."""

from collections.abc import Sequence

from ulda_jax._base.errors import UldaError, warn
from ulda_jax.importers.cells import AUDIT, LABEL, TAG, answered, checksum
from ulda_jax.importers.names import Found, ImageIndex
from ulda_jax.importers.sources import Source, Statement
from ulda_jax.record.events import Picture
from ulda_jax.record.history import History
from ulda_jax.record.ledger import Ledger
from ulda_jax.record.merge import SavedRow
from ulda_jax.record.stamps import Stamp, parse_stamp, path_checksum
from ulda_jax.record.version_1 import migrated_id


def saved_rows(source: Source, ledger: Ledger) -> list[SavedRow]:
    """A stamped row is about the picture that it was written for, wherever that is now."""
    history, images = ledger.history, ledger.locator.images
    stamps, pictures = _stamps(source, history, images), dict[int, Picture]()
    for at, (statement, stamp) in enumerate(zip(source.statements, stamps, strict=True)):
        if stamp and (event := history.events.get(stamp.event)):
            pictures[at] = history.picture(event)
        elif stamp:
            pictures[at] = Picture(_find(statement, source, images).name, stamp.digest)
    names, rows, guesses = ledger.names(pictures.values()), [], []
    for at, (statement, stamp) in enumerate(zip(source.statements, stamps, strict=True)):
        if stamp and stamp.path == path_checksum(statement.path):
            rows.append(SavedRow(names[pictures[at]], statement, stamp))
            continue
        name, guessed = _find(statement, source, images)
        # A path that was changed is another spelling, or else gives the answer to another picture.
        stamp = stamp if stamp and names[pictures[at]] == name else None
        if guessed and statement.cells and not stamp:
            guesses.append(f"{statement.path} is taken for {name}")
        rows.append(SavedRow(name, statement, stamp))
    if guesses:
        warn(f"{len(guesses):,} paths in {source.path} match an image only in part: {guesses[0]}.")
    _check_agreement([x for x in rows if len(ledger.standing.rows.get(x.name, ())) < 2])
    return rows


def without_stamps(rows: Sequence[SavedRow], ledger: Ledger) -> list[SavedRow]:
    """For our own table, once it has lost its stamps and files may have been renamed.

    A row that repeats an answer, under the path that it was given for, is about that picture.
    """
    events = list(map(ledger.history.renamed_event, ledger.history.live()))
    answers: dict[tuple[str, str], list[str]] = {}
    for event, name in zip(events, ledger.names_of(events), strict=True):
        for path in {event.path, name}:
            answers.setdefault((path, checksum(event.cells)), []).append(name)
    found = (answers.get((row.name, checksum(row.statement.cells)), [row.name]) for row in rows)
    return [
        row if row.name in names else row._replace(name=names[-1])
        for row, names in zip(rows, found, strict=True)
    ]


def _stamps(source: Source, history: History, images: ImageIndex) -> list[Stamp | None]:
    """A table from before versions were named is of the version of its newest event."""
    statements = source.statements
    stamps, old = [parse_stamp(statement.stamp) for statement in statements], {}
    for at, statement in enumerate(statements):
        if statement.stamp and not stamps[at]:
            paths = (statement.path, _find(statement, source, images).name)
            ids = (migrated_id(statement.stamp, path) for path in paths)
            if known := next((x for x in ids if x in history.batches), None):
                old[at] = history.events[known]
    newest = max((event.id for event in old.values()), key=history.place.__getitem__, default="")
    for at, event in old.items():
        checks = path_checksum(statements[at].path), checksum(event.cells)
        stamps[at] = Stamp(event.origin, newest, event.id, "", *checks, event.labeller)
    return stamps


def _find(statement: Statement, source: Source, images: ImageIndex) -> Found:
    """A row whose image is gone goes by its path as it is."""
    try:
        found = images.find(statement.path, source.path)
    except UldaError as error:
        if statement.cells or statement.origin == AUDIT:
            raise UldaError(f"{statement.where}: {error}") from error
        found = None
    return found or Found(statement.path.strip(" ").replace("\\", "/"))


def _check_agreement(rows: Sequence[SavedRow]) -> None:
    """One source that gives a picture two answers has a slip in it."""
    firsts: dict[tuple[str, bool, str], Statement] = {}
    for name, new, _ in (row for row in rows if not row.stamp):
        for column, text in answered(new.cells).items():
            first = firsts.setdefault((name, new.origin == AUDIT, column), new)
            if first.cells[column] != text:
                tag = "" if column == LABEL else f"{column.removeprefix(TAG)}: "
                raise UldaError(
                    f"{new.where}: {name} is labelled '{tag}{text}', but "
                    f"'{tag}{first.cells[column]}' in {first.where}."
                )
