"""Adding and removing our own columns in a table, around those of its owner."""

from collections.abc import Sequence

from ulda_jax._base.errors import UldaError
from ulda_jax.importers.cells import AUDIT, LABEL, SKIPPED, TAG
from ulda_jax.importers.headings import EVENT, KEY
from ulda_jax.importers.sheets import guard
from ulda_jax.importers.tables import Table


def position(table: Table, column: str) -> int:
    """Where a cell of an answer, `audit` or the stamp goes. Its column is added if need be."""
    columns = table.columns
    places = {LABEL: columns.label, AUDIT: columns.audit, SKIPPED: columns.skipped}
    if column.startswith(TAG):
        return columns.tags[column.removeprefix(TAG)]
    if (at := places.get(column, columns.others.get(EVENT))) is not None:
        return at
    places[column] = at = _add(table, column)
    others = columns.others | {EVENT: at} if column == EVENT else columns.others
    table.columns = columns._replace(
        label=places[LABEL], audit=places[AUDIT], skipped=places[SKIPPED], others=others
    )
    return at


def set_tags(table: Table, tags: Sequence[str]) -> None:
    """Give it a column for each tag, or with none a column of labels."""
    gone = [tag for tag in table.columns.tags if tag not in tags]
    for tag in (tag for tag in tags if tag not in table.columns.tags):
        # A tag that is renamed keeps its place.
        at = table.columns.tags.pop(gone.pop(0)) if gone else _add(table, tag)
        table.columns.tags[tag], table.header[at] = at, guard(tag)
        for cells in table.body:
            cells[at] = ""
    for tag in gone:
        _drop(table, table.columns.tags[tag])
    if not tags:
        position(table, LABEL)
    elif table.columns.label is not None:
        _drop(table, table.columns.label)  # in which no class has been given


def check_takes(table: Table, tags: Sequence[str]) -> None:
    if tags and table.columns.label is not None and table.header != ["path", LABEL]:
        raise UldaError(f"{table.source} is a table of classes, so it takes no tag.")
    if taken := [tag for tag in tags if tag in table.columns.others]:
        raise UldaError(f"The table already has a column named '{taken[0]}'.")


def has_notes(table: Table, cells: Sequence[str]) -> bool:
    """Whether a row holds anything of its owner's."""
    others, folders = table.columns.others.items(), table.columns.folders
    return any(cells[at].strip() for h, at in others if h not in (KEY, EVENT) and at not in folders)


def _add(table: Table, heading: str) -> int:
    table.header.append(guard(heading))
    for cells in table.body:
        cells.append("")
    return len(table.header) - 1


def _drop(table: Table, at: int) -> None:
    for cells in (table.header, *table.body):
        del cells[at]
    label = None if table.columns.label == at else table.columns.label
    table.columns = table.columns._replace(label=label).without(at)
