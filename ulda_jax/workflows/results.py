"""Writing what a project has found: predictions with their report, or the classifier."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import PathLike, as_path, write_json, write_text
from ulda_jax.importers.corrections import CHECK
from ulda_jax.importers.sources import Labels
from ulda_jax.labelling import outputs, region_files, sorting
from ulda_jax.labelling.predictions import Predictions
from ulda_jax.project import Project
from ulda_jax.reporting import attachments, page, report

_MARKS = {".json": b'"made_by": {', ".html": b'name="generator" content="ulda_jax report"'}


class Results(NamedTuple):
    """What `write_results` wrote, and how many images it `sorted` into folders."""

    predictions: Predictions
    report: dict[str, Any]
    sorted: int


def check_output(table: PathLike, labels: Labels = None) -> None:
    """Refuse, before any work, an output whose files would replace something of the user's.

    Args:
        table: Where the predictions are to go, with the report beside them.
        labels: The sources of labels, none of which may be that table.
    """
    outputs.check_replaceable(as_path(table), labels)
    for suffix, mark in _MARKS.items():
        path = as_path(table).with_suffix(suffix)
        if path.exists() and (content := path.read_bytes()) and mark not in content:
            raise UldaError(
                f"The report would go to {path}, which is left alone. Choose another output."
            )
    for kind in ("figures", "regions"):
        outputs.check_folder(_folder_beside(as_path(table), kind))


def _folder_beside(table: Path, kind: str) -> Path:
    return table.with_name(f"{table.stem}_{kind}")


def report_html(project: Project, report: dict[str, Any]) -> str:
    """Lay a report out as a page with plots, which needs no other file and no network.

    Args:
        project: Whose images the map shows.
        report: From `project.report`.

    Returns:
        The page's HTML.
    """
    return page.render(project.snapshot(), report)


def write_results(
    project: Project,
    table: PathLike,
    *,
    target: float | None = None,
    unknown: bool = False,
    contrast: Sequence[str] = (),
    sort_into: PathLike = "",
    copy: bool = False,
) -> Results:
    """Write the predictions as a table, and their report beside it as `.json` and `.html`.

    With an audit or groups, the folder `NAME_figures` gets the figures as a CSV, and each plot.
    With regions, `NAME_regions` gets the counts for each image, the boxes with our classes, and
    for the first 200 tiled images a picture of the classes.

    Args:
        project: With its labels.
        table: The `.csv` file. Only our own files, unedited, are written over.
        target: An accuracy, such as 0.95. The column `check` then marks the rows to check.
        unknown: Whether an image that is unlike every class gets the label "unknown".
        contrast: Two groups, whose difference the report then has.
        sort_into: Also make this folder, with a folder per class in it.
        copy: Whether that holds copies of the images, in place of links.

    Returns:
        The predictions, the report, and how many images were sorted.
    """
    check_output(table := as_path(table))
    report.check(project.snapshot(), target, contrast)
    if sort_into:
        sorting.check_sortable(as_path(sort_into), project.folder, table)
    predictions, placed = project.predict(unknown=unknown), 0
    found = project.report(target=target, unknown=unknown, contrast=contrast)
    if target is not None:
        marked = set(found["target"]["paths"])
        predictions[CHECK] = ["yes" if path in marked else "" for path in predictions["path"]]
    outputs.write_predictions(table, predictions)
    write_json(table.with_suffix(".json"), found)
    write_text(table.with_suffix(".html"), report_html(project, found))
    outputs.write_folder(_folder_beside(table, "figures"), attachments.files(found))
    of_regions = region_files.files(project.snapshot(), predictions)
    outputs.write_folder(_folder_beside(table, "regions"), of_regions)
    if sort_into:
        entries = project.folder.entries
        placed = sorting.sort_into(as_path(sort_into), predictions.rows, entries, copy=copy)
    return Results(predictions, found, placed)


def write_classifier(project: Project, path: PathLike, *, onnx: bool = True) -> dict[str, Any]:
    """Write the classifier, but never over a file that is not one of ours.

    Args:
        project: With its labels.
        path: The `.ulda` file.
        onnx: Whether to write an `.onnx` file beside it. That needs the extra `onnx`.

    Returns:
        The report's `notes`, and its `accuracy` on `new_images` if there is an audit.
    """
    path = as_path(path)
    for file in (path, path.with_suffix(".onnx")) if onnx else (path,):
        outputs.check_export_replaceable(file)
    project.classifier().save(path)
    if not onnx and (beside := path.with_suffix(".onnx")).exists():
        warn(f"{beside} was left as it is, so it is not this classifier.")
    if onnx:
        project.classifier().save_onnx(path.with_suffix(".onnx"))
    return report.of_classifier(project.snapshot())
