"""Putting a history, its saved table and labels from elsewhere together."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ulda_jax._base.errors import UldaError
from ulda_jax.labels.corrections import holds_predictions
from ulda_jax.labels.history import LABEL, TAG, Event, History, Key, answered
from ulda_jax.labels.label_table import LabelTable
from ulda_jax.labels.merging import Merged, merge_source, merge_table
from ulda_jax.labels.sources import Columns, Source, own_columns
from ulda_jax.labels.statements import ImageNames, from_rows, keyed_rows
from ulda_jax.labels.tables import Table


class Assembled(NamedTuple):
    table: LabelTable  # which shows the history
    columns: Columns  # the user's own, in that table
    merged: Merged


def assemble(
    history: History,
    saved: Table | None,
    imports: Sequence[Source],
    tags: Sequence[str],
    names: ImageNames,
) -> Assembled:
    """Append to `history` what is new in the table as `saved`, and then in `imports`."""
    table, columns, merged = LabelTable.new(), Columns(), Merged([], [])
    places: dict[Key, str] = {}
    stale: set[str] = set()
    if saved:
        if holds_predictions(saved):
            raise UldaError(f"{saved.source} holds predictions now, and no longer your labels.")
        rows = list(keyed_rows(saved, names, history))
        statements = from_rows(rows, saved.source)
        merged, places = merge_table(history, statements), {s.key: s.where for s in statements}
        table, columns = LabelTable(saved, rows), own_columns(saved, rows)
        # An old copy may still have the column of a tag that has been renamed.
        stale = {tag for *_, row in rows for tag in row.tags} - set(tags)
    for repeated in (False, True):
        for source in imports:
            statements = [s for s in source.statements if s.repeated == repeated]
            merge_source(history, statements, source.name, places)
    used = dict.fromkeys(c for _, event in history.standing() for c in answered(event.cells))
    tags = [*tags, *(column.removeprefix(TAG) for column in used if column != LABEL)]
    if LABEL in used and (tags or table.tags):
        raise UldaError("The labels so far are classes, so tags cannot be added to them.")
    for tag in tags:
        table.add_tag(tag)
    show(table, history, history.events, stale)
    return Assembled(table, columns, merged)


def show(
    table: LabelTable, history: History, events: Sequence[Event], unwanted: Collection[str] = ()
) -> None:
    """Update the rows that `events` are about, and drop the `unwanted` tags that none answers."""
    for key in dict.fromkeys(map(history.key_of, events)):
        table.show(key, history.by_key[key][-1])
    if unwanted := [tag for tag in table.tags if tag in unwanted]:
        used = {column for _, event in history.standing() for column in event.cells or ()}
        for tag in unwanted:
            if TAG + tag not in used:
                table.remove_tag(tag)
