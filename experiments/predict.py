"""Give every image a label and a confidence, from a few labelled examples.

ulda predict --labels=labels.csv --images=photos
"""

from pathlib import Path

from absl import flags

from experiments.support import classifying, hosts, options, trust
from experiments.support.command import Command
from experiments.support.flagfiles import Given
from ulda_jax import UldaError
from ulda_jax.files import as_path
from ulda_jax.labelling import report as reports
from ulda_jax.labelling.outputs import check_replaceable, write_predictions
from ulda_jax.labelling.predictions import DISAGREEING_NOTE, Prediction
from ulda_jax.labelling.report_page import check_report_replaceable, write_report
from ulda_jax.labelling.sorting import check_sortable, sort_into
from ulda_jax.labels.sheets import guard

_ABOUT_UNKNOWN = "--unknown also takes some images of your own classes: "


def define_flags(values: flags.FlagValues) -> None:
    classifying.define_flags(values)
    options.define(values, "images", None, "A folder, a zip or tar archive, or one image.")
    options.define(values, "unknown", False, "Label images unlike every class as unknown.")
    options.define(values, "output", "predictions.csv", "The table, with a row for each image.")
    text = "An accuracy, such as 0.95. The column `check` marks the rows to check to reach it."
    options.define(values, "target", 0.0, f"{text} Needs an audit.")
    options.define(values, "sort_into", "", "Also make this folder, with a folder per class in it.")
    options.define(values, "copy", False, "Have --sort_into copy the images, and not link to them.")
    hosts.define_flags(values)


def run(values: flags.FlagValues, _: Given) -> None:
    hosts.share_images(values, _predict)


def _predict(values: flags.FlagValues, scan: hosts.Scan) -> None:
    output = options.output_path(values.output, ".csv")
    check_replaceable(output, values.labels + values.audit)
    check_report_replaceable(output)
    sorted_folder = as_path(values.sort_into)
    if values.sort_into:
        check_sortable(sorted_folder, Path(values.images).expanduser(), output)
    elif values.copy:
        raise UldaError("--copy is for --sort_into. Give that too.")
    project = classifying.project_from(values, scan())
    reports.check_target(project, target := values.target or None)
    found, classifier = project.predict(unknown=values.unknown), project.classifier()
    report = reports.build(project, target=target, unknown=values.unknown, predictions=found)
    if target:
        marked = set(report["target"]["paths"])
        found["check"] = ["yes" if path in marked else "" for path in found["path"]]
    write_predictions(output, found)
    write_report(output, project, report)
    print(trust.of_fit(classifier), trust.of_report(report), sep="\n")
    predictions = found.rows
    _remark(predictions, list(report["counts"]))
    if values.unknown:
        enough = classifier.check.calibrated
        print(
            _ABOUT_UNKNOWN
            + ("up to about a tenth." if enough else "with so few labels, perhaps a third.")
        )
    print(f"\nWrote {len(predictions):,} rows to {output}.")
    print(f"Wrote the report to {output.with_suffix('.html')} and {output.with_suffix('.json')}.")
    if values.sort_into:
        count = sort_into(sorted_folder, predictions, project.folder.entries, copy=values.copy)
        print(f"Sorted {count:,} images into {sorted_folder}.")


def _remark(predictions: list[Prediction], classes: list[str]) -> None:
    if disputed := sum(row.note.startswith(DISAGREEING_NOTE) for row in predictions):
        print(f"Your labels stand. The model disagrees with {disputed:,}, as their notes say.")
    names = (*classes, *(row.path for row in predictions))
    if name := next((name for name in names if guard(name) != name), None):
        print(
            f"A spreadsheet would run {name} as a formula, so the table has an apostrophe before "
            "such names. It is dropped when the table is read back."
        )


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    command.main()
