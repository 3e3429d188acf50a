"""Finding the few lines in which a saved table differs from ours, so as to parse only those."""

import re
from collections.abc import Container
from dataclasses import replace
from typing import NamedTuple

from ulda_jax.images.folder_names import is_unlabelled
from ulda_jax.importers.sheets import NULL_WORDS, cell_text, is_minus_one, split_cells
from ulda_jax.importers.sources import Source, from_rows
from ulda_jax.record.intake import Rest
from ulda_jax.record.table_view import VERSION, Line, TableView

_STAMPED_VERSION = re.compile(r"[a-z]-([0-9a-f]{14})-[0-9a-f]{14}-")


class ChangedLines(NamedTuple):
    source: Source  # what they say
    rest: Rest
    lines: list[Line]  # all of the saved table's, in its order
    gone: set[Line]  # ours that it lacks


def changed_lines(view: TableView, content: bytes, versions: Container[str]) -> ChangedLines | None:
    """None wherever a line may not mean by itself what it means in the whole table."""
    text, table = content.decode("utf-8-sig", errors="replace"), view.table
    stamp = _STAMPED_VERSION.search(text)
    if not stamp or stamp[1] not in versions or VERSION in text or "\ufffd" in text:
        return None
    version, head = stamp[1], view.head()
    end = "\r\n" if "\r\n" in text else "\n"
    texts = text.replace(version, VERSION).removesuffix(end).split(end)
    if texts[: len(head)] != head:
        return None
    ours = {line.text: line for line in view.lines}
    known = [ours.pop(line, None) for line in texts[len(head) :]]
    if not any(line and line.event for line in known):
        return None
    new = [texts[len(head) + at] for at, line in enumerate(known) if line is None]
    if any(line.count('"') % 2 or "\r" in line or "\n" in line for line in new):
        return None  # a cell has several lines
    saved = [f"{line}\n".replace(VERSION, version) for line in (head[-1], *new)]
    separator, (header, *body) = split_cells(table.source, saved, 0)
    at = table.columns.label
    if (separator, header) != (table.separator, table.header):
        return None
    if at is not None and any(_may_be_blank(cell_text(cells[at])) for cells in body):
        return None
    source = from_rows(replace(table, body=body))
    gone, parsed = set(view.lines).difference(known), map(Line, body)
    rest = Rest(version, {line.event: line.name for line in gone if line.event})
    return ChangedLines(source, rest, [line or next(parsed) for line in known], gone)


def _may_be_blank(label: str) -> bool:
    """Whether such a label is a class depends on the other rows."""
    return label in NULL_WORDS or is_minus_one(label) or (label != "" and is_unlabelled(label))
