"""Reading labels from wherever a user keeps them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import PathLike, as_path
from ulda_jax.images.archives import is_archive
from ulda_jax.images.buckets import local_copy
from ulda_jax.labels import corrections
from ulda_jax.labels.headings import EVENT, PROBABILITY, plain
from ulda_jax.labels.history import (
    KEY,
    TAG,
    Event,
    History,
    Key,
    history_path,
    label_column_of,
    parse_events,
)
from ulda_jax.labels.merging import Merged, merge_table
from ulda_jax.labels.statements import (
    ImageNames,
    Statement,
    as_cells,
    as_text,
    from_folders,
    from_predictions,
    from_rows,
    keyed_rows,
)
from ulda_jax.labels.tables import Row, Table

Labels = PathLike | Mapping[Any, Any] | Sequence[Any] | None
"""A table, a folder per class, a dict from paths to labels or a data frame, or a list of them."""
Columns = dict[str, dict[str, str]]
"""The user's own columns: for each heading, the text of each image that has any."""

_IN_MEMORY = Path("the labels")  # paths are relative to the working folder, if not to the images


class Source(NamedTuple):
    name: str
    statements: list[Statement]
    tags: list[str]
    columns: Columns


def listed(labels: Labels) -> list[Any]:
    """Each source of `labels`. Those on disk are paths."""
    given = [] if labels is None else labels if isinstance(labels, list | tuple) else [labels]
    given = [x for x in given if not isinstance(x, str) or x]
    return [as_path(x) if isinstance(x, str | os.PathLike) else x for x in given]


def label_sources(labels: Labels) -> list[Path]:
    return [source for source in listed(labels) if isinstance(source, os.PathLike)]  # type: ignore[misc]


def read_source(source: Any, names: ImageNames, label_column: str, audit: bool = False) -> Source:
    """With `audit`, all that it says belongs to the audit."""
    if isinstance(source, os.PathLike):
        found = _read_path(as_path(source), names, label_column, audit)
    elif hasattr(source, "columns"):
        header = [str(heading) for heading in source.columns]
        columns = [map(as_text, source[heading]) for heading in source.columns]
        if index := [name for name in getattr(getattr(source, "index", 0), "names", []) if name]:
            return read_source(source.reset_index(index), names, label_column, audit)
        body = [list(line) for line in zip(*columns, strict=True)]
        table = Table.from_cells(_IN_MEMORY, header, body, names.index, label_column=label_column)
        found = _read_table(table, names, History(), audit)
    elif hasattr(source, "items"):
        found = _read_mapping(source, names)
    else:
        raise UldaError(
            "Labels are a table, a folder per class, a dict from paths to labels or a data frame, "
            f"not {type(source).__name__}. For a label an image, give dict(enumerate(labels))."
        )
    if not audit:
        return found
    return found._replace(
        statements=[s._replace(key=Key(s.key.path, True)) for s in found.statements]
    )


def _read_path(path: Path, names: ImageNames, label_column: str, audit: bool) -> Source:
    if not path.exists():
        raise UldaError(f"The labels {path} do not exist.")
    local, record = local_copy(path), history_path(path)
    if local.is_dir() or is_archive(local.name):
        return Source(path.name, list(from_folders(local, names)), [], {})
    events = parse_events(record.read_bytes(), record) if record.exists() else ()
    history = History(events, lambda name: names.exact(name, local))
    return _read_table(read_label_table(path, names, label_column), names, history, audit)


def read_label_table(path: Path, names: ImageNames, label_column: str) -> Table:
    """By the column that its history follows, or another's cells would be taken for edits."""
    record = history_path(path)
    kept = label_column_of(record.read_bytes(), record) if record.exists() else ""
    table = Table.read(local_copy(path), names.index, label_column=label_column or kept)
    if kept and plain(kept) in map(plain, table.columns.others):
        raise UldaError(
            f"The history of {path} follows its column {kept}. For {label_column}, copy the table."
        )
    return table


def _read_table(table: Table, names: ImageNames, history: History, audit: bool) -> Source:
    source, tags = table.source, list(table.columns.tags)
    if corrections.holds_predictions(table):
        if audit:
            raise UldaError(
                f"{source} holds predictions, whose corrections are no random sample. Draw an "
                "audit with `suggest --audit=50`."
            )
        statements = list(from_predictions(table, names))
        return Source(source.name, statements, list(table.columns.tags), {})
    rows = list(keyed_rows(table, names, history))
    statements = from_rows(rows, source)
    if history.events:
        for line in describe(source, merge_table(history, statements)).values():
            warn(line)
        places = {statement.key: statement.where for statement in statements}
        statements = [_said(key, e, places.get(key, str(source))) for key, e in history.standing()]
    return Source(source.name, statements, tags, own_columns(table, rows))


def _said(key: Key, event: Event, where: str) -> Statement:
    return Statement(key, event.cells or {}, where, event.origin, event.accepted, event.confirmed)


def _read_mapping(answers: Mapping[Any, Any], names: ImageNames) -> Source:
    statements, tags = [], dict[str, None]()
    for image, answer in answers.items():
        path, cells = as_text(image), as_cells(answer)
        tags |= {column.removeprefix(TAG): None for column in cells if column.startswith(TAG)}
        name = path if path in names.entries else names.find(path, _IN_MEMORY)[0] or path
        statements.append(Statement(Key(name), {c: x for c, x in cells.items() if x}, repr(path)))
    return Source(_IN_MEMORY.name, statements, list(tags), {})


def own_columns(table: Table, rows: Sequence[tuple[Key, list[str], Row]]) -> Columns:
    if passed_over := table.columns.not_tags():
        warn(f"In {table.source}, these columns are not of yes and no, so no tags: {passed_over}.")
    return {
        heading: {key.path: row.cells[heading] for key, _, row in rows if row.cells[heading]}
        for heading in table.columns.others
        if heading not in ("", KEY, EVENT) and not heading.endswith(PROBABILITY)
    }


def describe(table: Path, merged: Merged) -> dict[str, str]:
    """A line for each field of `merged` that holds anything."""
    lines = {
        "restored": f"{table.name} was saved from an older copy. Its edits are kept, and the "
        f"answers given since ({len(merged.restored):,}) were put back from "
        f"{history_path(table).name}.",
        "erased": f"{table.name} was saved without some of its answers ({len(merged.erased):,}), "
        "which count as deleted. Its history still has them.",
    }
    return {field: line for field, line in lines.items() if getattr(merged, field)}
