"""The audit, what the user learns from it, and what they take away."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import as_path, in_bucket
from ulda_jax.app.scoring import check_two_classes
from ulda_jax.labelling.outputs import write_predictions
from ulda_jax.labelling.project import Project
from ulda_jax.labelling.report_page import report_html
from ulda_jax.labelling.sorting import check_sortable, sort_into
from ulda_jax.labels.history import AUDIT
from ulda_jax.store import bundle


def extend_audit(project: Project, size: int) -> None:
    """Its next images get empty rows, so that the report can count those left unanswered."""
    drawn = project.labels.snapshot.audit
    paths = [path for path in project.audit(len(drawn) + size) if path not in drawn][:size]
    if not paths:
        raise UldaError("The audit holds every image already.")
    project.labels.record({path: {} for path in paths}, AUDIT)


def _whole(project: Project) -> Project:
    """What is taken away is of the whole folder, and as the commands would give it."""
    check_two_classes(project)
    if remaining := project.features.remaining:
        raise UldaError(f"This waits for the whole folder. Images still to read: {remaining:,}.")
    return project


def report(project: Project, target: float | None = None) -> dict[str, Any]:
    return _whole(project).report(target=target)


def report_file(project: Project) -> str:
    return report_html(project, report(project))


def predictions_file(project: Project, unknown: bool) -> bytes:
    predictions = _whole(project).predict(unknown=unknown)
    return _written(lambda path: write_predictions(path, predictions), ".csv")


def classifier_file(project: Project) -> bytes:
    check_two_classes(project)
    return _written(project.classifier().save, bundle.SUFFIX)


def _written(write: Callable[[Path], None], suffix: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, f"download{suffix}"))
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
    check_sortable(target, Path(project.folder), table)
    rows = _whole(project).predict(unknown=unknown).rows
    placed = sort_into(target, rows, project.folder.entries, copy=copy)
    return {"placed": placed, "folder": str(target)}
