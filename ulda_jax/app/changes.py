"""Changes to a label table, as the pages send them. `static/table.js` is the other side."""

from typing import Any, NamedTuple

from ulda_jax._base.errors import UldaError
from ulda_jax.labelling.page import KEY_COLUMN
from ulda_jax.labels.label_table import LabelTable
from ulda_jax.labels.tables import Row

TAG = "tag:"  # before a tag's name, as the name of a cell
_ANSWERS = {"yes": True, "no": False, "": None}
# These cells hold no one's work. `row` says that the image has a row, if only an empty one.
_INCIDENTAL = (KEY_COLUMN, "row")

Cells = dict[str, str]
Snapshot = dict[str, Cells]
"""Each image's cells that are not empty."""


class Edit(NamedTuple):
    path: str
    old: Cells
    new: Cells

    @property
    def matters(self) -> bool:
        return any(column not in _INCIDENTAL for column in self.new)

    @property
    def erases(self) -> bool:
        return self.matters and not any(self.new.values())


class Change(NamedTuple):
    """Unless forced, an edit is left out if its row no longer holds `old`."""

    edits: list[Edit]
    tag: tuple[str, str] = ("", "")  # a tag's old and new name; one is empty to add or drop it
    force: bool = False

    @classmethod
    def from_json(cls, sent: Any) -> "Change":
        try:
            edits = [Edit(row["path"], {**row["from"]}, {**row["to"]}) for row in sent["rows"]]
            old, new = sent.get("tag") or ("", "")
        except (KeyError, TypeError, ValueError) as error:
            raise UldaError("That is not a change to the table.") from error
        texts = [old, new, *(text for edit in edits for text in (edit.path, *edit.new.values()))]
        if not all(isinstance(text, str) and _is_text(text) for text in texts):
            raise UldaError("A name holds characters that a table cannot.")
        for column, value in (cell for edit in edits for cell in edit.new.items()):
            if column not in ("label", KEY_COLUMN) and value not in _ANSWERS:
                raise UldaError(f"{column} can be yes, no or empty.")
        return cls(edits, (old, new), bool(sent.get("force")))

    def to_json(self) -> dict[str, Any]:
        return {"rows": [{"path": path, "from": old, "to": new} for path, old, new in self.edits]}


def _is_text(text: str) -> bool:
    return "\0" not in text and text.encode(errors="replace").decode() == text


def snapshot(table: LabelTable) -> Snapshot:
    rows: Snapshot = {}
    for row in table.rows:  # an image may have several
        rows.setdefault(row.path, {}).update(_cells(row))
    return rows


def _cells(row: Row) -> Cells:
    cells = {
        "row": "yes",
        "label": row.label,
        KEY_COLUMN: row.cells.get(KEY_COLUMN, ""),
        "audit": "yes" if row.audit else "",
        "skipped": "yes" if row.skipped else "",
    } | {TAG + tag: "yes" if answer else "no" for tag, answer in row.tags.items()}
    return {column: value for column, value in cells.items() if value}


def difference(before: Snapshot, after: Snapshot) -> list[Edit]:
    edits = []
    for path in before | after:
        old, new = before.get(path, {}), after.get(path, {})
        if old != new:
            columns = [c for c in old | new if old.get(c) != new.get(c)]
            edits.append(
                Edit(path, *({c: side.get(c, "") for c in columns} for side in (old, new)))
            )
    return edits


def apply(table: LabelTable, rows: Snapshot, change: Change) -> None:
    """Edit `table`, and `rows`, its snapshot, with it."""
    old_tag, new_tag = change.tag
    if new_tag and new_tag not in table.tags:
        if old_tag in table.tags:
            table.rename(old_tag, new_tag)
            rows.update(snapshot(table))
        else:
            table.add_tag(new_tag)
    blank = set()
    for path, old, new in change.edits:
        cells = rows.get(path, {})
        holds = all(cells.get(c, "") == value for c, value in old.items() if c not in _INCIDENTAL)
        if change.force or holds:
            _set(table, path, new)
            rows[path] = {c: value for c, value in ({"row": "yes"} | cells | new).items() if value}
            blank |= set() if rows[path] else {path}
    if blank:  # rows whose making was undone, unless someone has added a note since
        for path in blank - {row.path for row in table.rows if any(row.cells.values())}:
            table.remove(path)
    unused = old_tag in table.tags and not any(TAG + old_tag in cells for cells in rows.values())
    if unused and not new_tag:
        table.remove_tag(old_tag)


def _set(table: LabelTable, path: str, cells: Cells) -> None:
    flags = {name: bool(cells[name]) for name in ("audit", "skipped") if name in cells}
    tags = {c.removeprefix(TAG): _ANSWERS[v] for c, v in cells.items() if c.startswith(TAG)}
    table.set(
        path,
        label=cells.get("label"),
        tags={
            tag: answer for tag, answer in tags.items() if answer is not None or tag in table.tags
        },
        cells={KEY_COLUMN: cells[KEY_COLUMN]} if KEY_COLUMN in cells else {},
        **flags,
    )
