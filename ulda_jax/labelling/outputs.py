"""Writing tables and pages without ever writing over a user's own."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import atomic, cache_dir, parse_versioned, write_json
from ulda_jax._base.records import Records
from ulda_jax.images.buckets import local_copy
from ulda_jax.images.folders import WRITTEN_FILES
from ulda_jax.importers import corrections
from ulda_jax.importers.headings import PROBABILITY
from ulda_jax.importers.sheets import encode_table, format_table
from ulda_jax.importers.sources import Labels, label_files
from ulda_jax.importers.tables import Table, write_table
from ulda_jax.labelling.predictions import NOTES, Predictions
from ulda_jax.record.files import HistoryFile, history_path

_LISTING_VERSION = 1
# Pages of the first release have only their title to go by.
_PAGE_MARK = re.compile(rb'name="generator" content="ulda_jax"|<title>Label these images</title>')


def check_replaceable(table: Path, labels: Labels = None) -> None:
    """Only a blank table, or our predictions with nothing added to them, may be written over."""
    (history := HistoryFile(history_path(table), "")).read()
    if any(batch.events for batch in history.batches):
        raise UldaError(f"{table} has a history of labels beside it. Choose another output.")
    if not table.exists():
        return
    file, sources = local_copy(table), (x for x in label_files(labels) if x.exists())
    if any(local_copy(source).samefile(file) for source in sources):
        raise UldaError(f"{table} is where the labels come from. Choose another output.")
    try:
        untouched = not file.stat().st_size or _is_as_written(file) or _untouched(Table.read(file))
    except UldaError:
        untouched = False
    if not untouched:
        raise UldaError(
            f"{table} may hold labels or notes, so it is left alone. Choose another output."
        )


def _written() -> Records:
    """Digests of the predictions that we wrote, which vouch for the user's columns in them too."""
    return Records(cache_dir("survey") / "written.sqlite")


def _digest(table: Path) -> bytes:
    return hashlib.sha256(table.read_bytes()).digest()


def _is_as_written(table: Path) -> bool:
    return bool(_written().get([_digest(table)]))


def _untouched(table: Table) -> bool:
    rows = [row for _, row in table.rows()]
    header = table.header[:-1] if table.header[-1] == corrections.CHECK else table.header
    tags = [tag for tag in table.columns.tags if tag in header]
    if table.title.strip() or len(rows) < sum(any(map(str.strip, cells)) for cells in table.body):
        return False
    if header == (corrections.tag_header(tags) if tags else list(corrections.CLASS_HEADER)):
        return all(map(_as_predicted, corrections.judge(table)))
    filled = (row.label or row.tags or row.skipped or any(row.cells.values()) for row in rows)
    return table.header[0] == "path" and not any(filled)


def _as_predicted(verdict: corrections.Verdict) -> bool:
    row = verdict.row
    # A class's note ends with the runner-up, so one that was added to is noticed.
    note = row.cells["note"]
    ours = note.startswith(NOTES) and note.endswith(row.cells.get("runnerup", ""))
    cleared = (len(row.tags) or bool(row.label)) != len(verdict.written)
    marked = row.cells.get(corrections.CHECK, "") not in ("", "yes")
    return not (verdict.edited or cleared or marked) and (ours or not note)


def check_page_replaceable(page: Path) -> None:
    if page.exists() and not _PAGE_MARK.search(page.read_bytes()[:4096]):
        raise UldaError(
            f"{page} is not a page of ours, so it is left alone. Choose another output."
        )


def check_export_replaceable(path: Path) -> None:
    """Our `.ulda` and ONNX files, and the report's JSON, all hold the package's name."""
    if path.exists() and (content := path.read_bytes()) and b"ulda_jax" not in content:
        raise UldaError(
            f"{path} was not written by us, so it is left alone. Choose another output."
        )


def write_predictions(table: Path, predictions: Predictions) -> None:
    check_replaceable(table)
    figures = {"confidence", *(name + PROBABILITY for name in predictions.classes)}
    columns = (
        ["" if x is None else f"{x:.4f}" for x in cells] if heading in figures else cells
        for heading, cells in predictions.items()
    )
    write_table(table, list(predictions), zip(*columns, strict=True))
    _written().put({_digest(local_copy(table)): b"written"})


def table_content(rows: Iterable[Iterable[Any]]) -> bytes:
    return encode_table(format_table(rows))


def check_folder(folder: Path) -> list[Path]:
    """The files that `write_folder` left there. It raises if the user has changed one."""
    if not folder.exists():
        return []
    if not (listing := folder / WRITTEN_FILES).exists():
        if not folder.is_dir() or any(folder.iterdir()):
            raise UldaError(f"{folder} is not ours, so it is left alone. Choose another output.")
        return []
    digests = parse_versioned(listing.read_bytes(), listing, _LISTING_VERSION)["files"]
    files = {folder / name: x for name, x in digests.items() if ".." not in Path(name).parts}
    files = {f: x for f, x in files.items() if f.is_relative_to(folder) and f.exists()}
    if edited := next((file for file, x in files.items() if _digest(file).hex() != x), None):
        raise UldaError(f"{edited} has been edited. Move it away, or choose another output.")
    return list(files)


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replace what we last wrote into a folder. Files that the user has added stay."""
    earlier = set(check_folder(folder))
    if taken := [x for name in files if (x := folder / name).exists() and x not in earlier]:
        raise UldaError(f"{taken[0]} is not ours, so it is left alone. Choose another output.")
    for file in earlier:
        file.unlink()
    if files:
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        write_json(folder / WRITTEN_FILES, {"format_version": _LISTING_VERSION, "files": digests})
    for name, content in files.items():
        with atomic(folder / name) as draft:
            draft.write_bytes(content)
