"""Reading labels from wherever a user keeps them, in one form."""

import filecmp
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import PathLike, as_path
from ulda_jax.images.archives import is_archive
from ulda_jax.images.buckets import local_copy
from ulda_jax.images.folders import files_of
from ulda_jax.importers import boxes, corrections
from ulda_jax.importers.blanks import placeholders
from ulda_jax.importers.cells import (
    ACCEPTED,
    AUDIT,
    IMPORTED,
    LABEL,
    TAG,
    TYPED,
    Cells,
    as_cells,
    as_text,
)
from ulda_jax.importers.class_folders import labelled_by_folder
from ulda_jax.importers.columns import YES_OR_NO
from ulda_jax.importers.grids import Grid
from ulda_jax.importers.headings import EVENT, EXACT, KEY, PROBABILITY, plain
from ulda_jax.importers.names import ImageIndex
from ulda_jax.importers.sheets import cell_text, guard, is_minus_one
from ulda_jax.importers.sorted_folders import SORTED_RECORD, Moved, moved_images
from ulda_jax.importers.spellings import spelt_alike
from ulda_jax.importers.tables import Row, Table

Labels = PathLike | Mapping[Any, Any] | Sequence[Any] | None
"""A table, a folder per class, a dict from paths to labels or a data frame, or a list of them."""
Columns = dict[str, dict[str, str]]
"""The user's own columns: for each heading, the text of each image that has any."""

IN_MEMORY = Path("the labels")  # paths are relative to the working folder, if not to the images


class Statement(NamedTuple):
    """What one row, or one file in a class's folder, says."""

    path: str  # as the source has it
    cells: Cells
    where: str
    origin: str = IMPORTED
    stamp: str = ""  # its `ulda_event`
    line: Sequence[str] = ()  # all the cells of its row
    # The rest are of rows that we wrote as predictions.
    corrects: Cells = MappingProxyType({})  # the user's answer as we wrote it there
    accepted: Sequence[str] = ()
    confirmed: bool = False
    repeated: bool = False  # it only repeats the user's answer, so it gives way to any other


class Source(NamedTuple):
    path: Path
    statements: list[Statement]
    tags: Sequence[str] = ()
    table: Table | None = None
    predictions: bool = False  # whether it is our output, corrected
    checks: bool = False  # whether it answers rows that were marked for a target

    def keys(self) -> dict[str, str]:
        """Each class's number key. An edited label keeps its old key, so the commonest wins."""
        if not self.table or (at := self.table.columns.others.get(KEY)) is None:
            return {}
        claims = Counter(
            (s.cells.get(LABEL), s.line[at].strip()) for s in self.statements if s.line
        )
        ranked = (claim for claim, _ in reversed(claims.most_common()))
        return {label: key for label, key in ranked if label and key in list("123456789")}

    def exact(self) -> set[str]:
        """The labels that the column `exact` keeps apart from their other spellings."""
        others = self.table.columns.others.items() if self.table else ()
        columns = [at for heading, at in others if plain(heading) == EXACT]
        rows = [(s.cells[LABEL], s.line) for s in self.statements if columns and LABEL in s.cells]
        marked = (x for x, line in rows if YES_OR_NO.get(cell_text(line[columns[0]]).casefold()))
        return spelt_alike((label for label, _ in rows), marked)

    def own_columns(self) -> dict[str, int]:
        others = self.table.columns.others if self.table else {}
        ours = ("", KEY, EVENT, EXACT)
        return {h: at for h, at in others.items() if h not in ours and not h.endswith(PROBABILITY)}


def listed(labels: Labels) -> list[Any]:
    """Each source of `labels`. Those on disk are paths."""
    given = [] if labels is None else labels if isinstance(labels, list | tuple) else [labels]
    given = [x for x in given if not isinstance(x, str) or x]
    return [as_path(x) if isinstance(x, str | os.PathLike) else x for x in given]


def label_files(labels: Labels) -> list[Path]:
    return [as_path(source) for source in listed(labels) if isinstance(source, os.PathLike)]


def read_source(source: Any, images: ImageIndex, label_column: str = "") -> Source:
    if isinstance(source, os.PathLike):
        if not (path := as_path(source)).exists():
            raise UldaError(f"The labels {path} do not exist.")
        local = local_copy(path)
        if found := boxes.annotations_in(local, images):
            pairs = boxes.boxed_regions(path, found, images)
            return _from_mapping(path, [(name, as_cells(x.label)) for x, name in pairs], True)
        if local.is_dir() or is_archive(local.name):
            return _from_folders(local, images, label_column)
        return _from_table(Table.read(local, images, label_column=label_column), images)
    if hasattr(source, "columns"):
        if index := [name for name in getattr(getattr(source, "index", 0), "names", []) if name]:
            source = source.reset_index(index)
        header = [guard(str(heading)) for heading in source.columns]
        rows = zip(*(map(_as_cell, source[heading]) for heading in source.columns), strict=True)
        grid = Grid("", ",", header, list(map(list, rows)))
        return _from_table(Table.of(IN_MEMORY, grid, images, label_column), images)
    if hasattr(source, "items"):
        given = [(as_text(image), as_cells(answer)) for image, answer in source.items()]
        is_text = any(isinstance(x, str) and is_minus_one(x) for _, x in source.items())
        return _from_mapping(IN_MEMORY, given, is_text)
    raise UldaError(
        "Labels are a table, a folder per class, a dict from paths to labels or a data frame, "
        f"not {type(source).__name__}. For a label an image, give dict(enumerate(labels))."
    )


def can_be_kept(path: Path, images: ImageIndex, label_column: str = "") -> bool:
    """Whether new labels may be written into a table. Predictions and boxes stay as they are."""
    table = Table.read(local_copy(path), images, label_column=label_column)
    return not (corrections.holds_predictions(table) or _box_columns(table))


def _box_columns(table: Table) -> list[int]:
    is_kept = EVENT in table.columns.others
    return [] if is_kept else boxes.box_columns(table.header, table.body, table.columns.path)


def _as_cell(value: object) -> str:
    return f"'{value}" if isinstance(value, str) and is_minus_one(value) else guard(as_text(value))


def _from_mapping(path: Path, given: list[tuple[str, dict[str, str]]], is_text: bool) -> Source:
    labels = {cells.get(LABEL, "") for _, cells in given}
    blanks = {"", *placeholders(labels, f"In {path}", is_text)}
    said = [
        Statement(name, {c: x for c, x in cells.items() if x not in blanks}, f"{path}, {name!r}")
        for name, cells in given
    ]
    tags = (c.removeprefix(TAG) for _, cells in given for c in cells if c != LABEL)
    return Source(path, said, list(dict.fromkeys(tags)))


def _from_folders(root: Path, images: ImageIndex, level: str) -> Source:
    if (root / SORTED_RECORD).is_file():
        said = [
            Statement(
                _original(moved, images),
                {LABEL: moved.label},
                str(moved.file),
                TYPED,
                corrects={LABEL: moved.given},
                repeated=moved.label == moved.given,
            )
            for moved in moved_images(root)
        ]
        return Source(root, said, predictions=True)
    entries = labelled_by_folder(root, level)
    files = (str(file.absolute()) for file in files_of(entries))
    pairs = zip(entries, files, strict=True)
    said = [Statement(file, {LABEL: e.label}, str(root / e.name)) for e, file in pairs]
    return Source(root, said)


def _original(moved: Moved, images: ImageIndex) -> str:
    """A copy stands for the image that it was made from, if that is still the same."""
    files = files_of([images.by_name[moved.path]] if moved.path in images.by_name else [])
    same = files and filecmp.cmp(moved.file, files[0])
    return moved.path if same else str(moved.file.absolute())


def _from_table(table: Table, images: ImageIndex) -> Source:
    columns = table.columns
    if (box := _box_columns(table)) and images.regions:
        paths = (*columns.folders, columns.path)
        boxes.name_regions(table.source, table.header, table.body, paths, images)
        for at in box[:4]:  # the predictions have those columns already
            columns.others.pop(table.header[at].strip(), None)
    elif box:  # its classes serve for whole images if each has only one
        pairs = {(row.path, row.label) for _, row in table.rows() if row.label}
        if len(pairs) > len(dict(pairs)):
            raise boxes.needs_boxes(table.source)
    if corrections.holds_predictions(table):
        verdicts = corrections.judge(table)
        warn(corrections.describe(table, verdicts))
        said = [statement for verdict in verdicts for statement in _from_verdict(table, verdict)]
        checks = any(verdict.edited and verdict.is_marked for verdict in verdicts)
        return Source(table.source, said, list(table.columns.tags), None, True, checks)
    if passed_over := table.columns.not_tags():
        warn(f"In {table.source}, these columns are not of yes and no, so no tags: {passed_over}.")
    return from_rows(table)


def from_rows(table: Table) -> Source:
    """What a table of labels says, row by row."""
    name = str(table.source)
    said = [
        Statement(row.typed, row.answer(), f"{name}, row {row.number}", *_origin(row), line)
        for line, row in table.rows()
    ]
    return Source(table.source, said, list(table.columns.tags), table)


def _origin(row: Row) -> tuple[str, str]:
    """And the row's stamp. Deleting the column `audit` must not turn an audit into labels."""
    stamp = row.cells.get(EVENT, "")
    return AUDIT if row.audit or stamp.startswith(f"{AUDIT}-") else IMPORTED, stamp


def _from_verdict(table: Table, verdict: corrections.Verdict) -> Iterator[Statement]:
    row = Statement(verdict.row.typed, {}, f"{table.source}, row {verdict.row.number}")
    # To say that a marked row is right is to have checked it, which is more than to accept it.
    accepted = verdict.by(corrections.MODEL, ACCEPTED)
    if verdict.repeated:
        yield row._replace(cells=verdict.repeated, accepted=accepted, repeated=True)
    if verdict.edited:
        accepted = [] if verdict.is_marked else accepted
        yield row._replace(
            cells=verdict.edited,
            origin=ACCEPTED if verdict.edited.keys() <= set(accepted) else TYPED,
            corrects={c: x for c, (who, x) in verdict.written.items() if who != corrections.MODEL},
            accepted=accepted,
            confirmed=any(column in verdict.edited for column in verdict.by(corrections.USER)),
        )
