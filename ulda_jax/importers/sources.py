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
from ulda_jax.importers import corrections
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
from ulda_jax.importers.headings import EVENT, KEY, PROBABILITY
from ulda_jax.importers.names import ImageIndex
from ulda_jax.importers.sorted_folders import SORTED_RECORD, Moved, moved_images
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

    def own_columns(self) -> dict[str, int]:
        others = self.table.columns.others if self.table else {}
        ours = ("", KEY, EVENT)
        return {h: at for h, at in others.items() if h not in ours and not h.endswith(PROBABILITY)}


def listed(labels: Labels) -> list[Any]:
    """Each source of `labels`. Those on disk are paths."""
    given = [] if labels is None else labels if isinstance(labels, list | tuple) else [labels]
    given = [x for x in given if not isinstance(x, str) or x]
    return [as_path(x) if isinstance(x, str | os.PathLike) else x for x in given]


def label_files(labels: Labels) -> list[Path]:
    return [source for source in listed(labels) if isinstance(source, os.PathLike)]  # type: ignore[misc]


def read_source(source: Any, images: ImageIndex, label_column: str = "") -> Source:
    if isinstance(source, os.PathLike):
        if not (path := as_path(source)).exists():
            raise UldaError(f"The labels {path} do not exist.")
        local = local_copy(path)
        if local.is_dir() or is_archive(local.name):
            return _from_folders(local, images)
        return _from_table(Table.read(local, images, label_column=label_column))
    if hasattr(source, "columns"):
        if index := [name for name in getattr(getattr(source, "index", 0), "names", []) if name]:
            source = source.reset_index(index)
        header = [str(heading) for heading in source.columns]
        body = zip(*(map(as_text, source[heading]) for heading in source.columns), strict=True)
        table = Table.from_cells(IN_MEMORY, header, body, images, label_column=label_column)
        return _from_table(table)
    if hasattr(source, "items"):
        given = [(as_text(image), as_cells(answer)) for image, answer in source.items()]
        said = [Statement(p, {c: x for c, x in cells.items() if x}, repr(p)) for p, cells in given]
        tags = (c.removeprefix(TAG) for _, cells in given for c in cells if c != LABEL)
        return Source(IN_MEMORY, said, list(dict.fromkeys(tags)))
    raise UldaError(
        "Labels are a table, a folder per class, a dict from paths to labels or a data frame, "
        f"not {type(source).__name__}. For a label an image, give dict(enumerate(labels))."
    )


def _from_folders(root: Path, images: ImageIndex) -> Source:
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
    entries = labelled_by_folder(root)
    files = (str(file.absolute()) for file in files_of(entries))
    pairs = zip(entries, files, strict=True)
    return Source(
        root, [Statement(file, {LABEL: e.label}, str(root / e.name)) for e, file in pairs]
    )


def _original(moved: Moved, images: ImageIndex) -> str:
    """A copy stands for the image that it was made from, if that is still the same."""
    files = files_of([images.by_name[moved.path]] if moved.path in images.by_name else [])
    same = files and filecmp.cmp(moved.file, files[0])
    return moved.path if same else str(moved.file.absolute())


def _from_table(table: Table) -> Source:
    if corrections.holds_predictions(table):
        verdicts = corrections.judge(table)
        warn(corrections.describe(table, verdicts))
        said = [statement for verdict in verdicts for statement in _from_verdict(table, verdict)]
        checks = any(verdict.edited and verdict.is_marked for verdict in verdicts)
        return Source(table.source, said, list(table.columns.tags), None, True, checks)
    if passed_over := table.columns.not_tags():
        warn(f"In {table.source}, these columns are not of yes and no, so no tags: {passed_over}.")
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
