"""What the user takes away."""

import io
import json
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import as_path, in_bucket
from ulda_jax.labelling import fitting, region_files
from ulda_jax.labelling.outputs import write_predictions
from ulda_jax.labelling.snapshot import Snapshot
from ulda_jax.labelling.sorting import check_sortable, sort_into
from ulda_jax.project import Project
from ulda_jax.reporting import attachments, page

FILES = ("predictions.csv", "report.html", "figures.zip", "regions.zip", "classifier.ulda")


def whole(snapshot: Snapshot) -> Snapshot:
    """What is taken away is of the whole folder, and as the commands would give it."""
    fitting.check(snapshot)
    if snapshot.features.tune:
        raise UldaError("This waits until the model has been tuned to your images.")
    if remaining := snapshot.features.remaining:
        raise UldaError(f"This waits for the whole folder. Images still to read: {remaining:,}.")
    return snapshot


def file(project: Project, name: str, unknown: bool, contrast: list[str]) -> bytes:
    if name == "classifier.ulda":
        return _written(project.classifier().save, name)
    snapshot = whole(project.snapshot())
    if name == "predictions.csv":
        predictions = project.predict(unknown=unknown)
        return _written(lambda path: write_predictions(path, predictions), name)
    if name == "regions.zip":
        return _zipped(region_files.files(snapshot, project.predict(unknown=unknown)))
    report = project.report(unknown=unknown, contrast=contrast)
    if name == "report.html":
        return page.render(snapshot, report).encode()
    as_json = json.dumps(report, indent=2, ensure_ascii=False)
    return _zipped(attachments.files(report) | {"report.json": as_json})


def _zipped(files: Mapping[str, str | bytes]) -> bytes:
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, each in files.items():
            archive.writestr(name, each)
    return content.getvalue()


def _written(write: Callable[[Path], None], name: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, name))
        return path.read_bytes()


def sort_images(
    project: Project, table: Path, folder: str, copy: bool, unknown: bool
) -> dict[str, Any]:
    """A relative `folder` is beside the label table, unless that is in a bucket."""
    if not (folder := folder.strip()) or not folder.isprintable():
        raise UldaError("Name a new or empty folder to sort into.")
    if in_bucket(folder):
        raise UldaError(f"{folder} is in a bucket. Give a local folder to sort into.")
    target = ((Path() if in_bucket(table) else table.parent) / as_path(folder)).absolute()
    check_sortable(target, project.folder, table)
    whole(project.snapshot())
    rows = project.predict(unknown=unknown).rows
    placed = sort_into(target, rows, project.folder.entries, copy=copy)
    return {"placed": placed, "folder": str(target)}
