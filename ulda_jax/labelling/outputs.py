"""Writing tables and pages without ever writing over a user's own."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import cache_dir
from ulda_jax._base.records import Records
from ulda_jax.images.buckets import local_copy
from ulda_jax.labelling.predictions import NOTES, Prediction
from ulda_jax.labels import corrections
from ulda_jax.labels.answers import Labels, label_sources
from ulda_jax.labels.tables import Row, Table, write_table

# Pages of the first release have only their title to go by.
_PAGE_MARK = re.compile(rb'name="generator" content="ulda_jax"|<title>Label these images</title>')


def check_replaceable(table: Path, labels: Labels = ()) -> None:
    """Only a blank table, or our predictions with nothing added to them, may be written over."""
    if not table.exists():
        return
    file, sources = local_copy(table), (x for x in label_sources(labels) if x.exists())
    if any(local_copy(source).samefile(file) for source in sources):
        raise UldaError(f"{table} is where the labels come from. Choose another output.")
    try:
        untouched = not file.stat().st_size or _has_receipt(file) or _untouched(Table.read(file))
    except UldaError:
        untouched = False
    if not untouched:
        raise UldaError(
            f"{table} may hold labels or notes, so it is left alone. Choose another output."
        )


def _receipts() -> Records:
    """Digests of the predictions that we wrote. They only save judging a long table row by row."""
    return Records(cache_dir("survey") / "receipts.sqlite")


def _digest(table: Path) -> bytes:
    return hashlib.sha256(table.read_bytes()).digest()


def _has_receipt(table: Path) -> bool:
    return bool(_receipts().get([_digest(table)]))


def _untouched(table: Table) -> bool:
    rows, tags = [row for _, row in table.rows()], list(table.columns.tags)
    if table.title.strip() or len(rows) < sum(any(map(str.strip, cells)) for cells in table.body):
        return False
    if table.header == (corrections.tag_header(tags) if tags else list(corrections.CLASS_HEADER)):
        return all(map(_as_predicted, rows, corrections.judge(table)))
    if table.header == list(Prediction._fields):  # the first release had only its own receipts
        return (cache_dir("predictions") / _digest(table.source).hex()).exists()
    filled = (row.label or row.tags or row.skipped or any(row.cells.values()) for row in rows)
    return table.header[0] == "path" and not any(filled)


def _as_predicted(row: Row, verdict: corrections.Verdict) -> bool:
    note, origin = row.cells["note"], row.cells["origin"]
    answers = len(row.tags) or bool(row.label)
    written = len(corrections.TAG_ORIGIN.findall(origin)) if row.tags else bool(origin)
    # A class's note ends with the runner-up, so one that was added to is noticed.
    ours = note.startswith(NOTES) and note.endswith(row.cells.get("runner_up", ""))
    edited = verdict.edited.label or verdict.edited.tags or answers != written
    return not edited and (ours or not note)


def check_page_replaceable(page: Path) -> None:
    if page.exists() and not _PAGE_MARK.search(page.read_bytes()[:4096]):
        raise UldaError(
            f"{page} is not a page of ours, so it is left alone. Choose another output."
        )


def check_export_replaceable(path: Path) -> None:
    """Our `.ulda` and ONNX files both hold the package's name."""
    if path.exists() and (content := path.read_bytes()) and b"ulda_jax" not in content:
        raise UldaError(
            f"{path} was not exported by us, so it is left alone. Choose another output."
        )


def write_predictions(table: Path, predictions: Iterable[Prediction]) -> None:
    check_replaceable(table)
    rows = list(predictions)
    if tags := list(next((row.tags for row in rows if row.tags), ())):
        write_table(table, corrections.tag_header(tags), (_tag_cells(row, tags) for row in rows))
    else:
        write_table(table, corrections.CLASS_HEADER, map(_class_cells, rows))
    _receipts().put({_digest(table): b"written"})


def _class_cells(row: Prediction) -> Sequence[str]:
    confidence = "" if row.confidence is None else f"{row.confidence:.4f}"
    origin = corrections.class_origin(row.label, row.given)
    return row.path, row.label, confidence, row.note, origin, row.runner_up


def _tag_cells(row: Prediction, names: list[str]) -> Sequence[str]:
    if not row.tags:
        return row.path, *[""] * 2 * len(names), row.note, ""
    answers = ("yes" if tag.present else "no" for tag in row.tags.values())
    chances = (f"{tag.probability:.4f}" for tag in row.tags.values())
    origins = (corrections.tag_origin(name, t.present, t.given) for name, t in row.tags.items())
    return row.path, *answers, *chances, row.note, "; ".join(origins)
