"""Give every image a label and a confidence, from a few labelled examples.

ulda predict --labels=labels.csv --images=photos
"""

from typing import Any

from absl import flags

from experiments.support import classifying, hosts, options, trust
from experiments.support.command import Command
from experiments.support.flagfiles import Given
from ulda_jax import Prediction, Project, UldaError
from ulda_jax.images import counted
from ulda_jax.importers import guard
from ulda_jax.labelling import check_output, write_results
from ulda_jax.store import AnyModel

_ABOUT_UNKNOWN = "--unknown also takes some images of your own classes: "


def define_flags(values: flags.FlagValues) -> None:
    classifying.define_flags(values)
    options.define(values, "images", None, "A folder, a zip or tar archive, or one image.")
    options.define(values, "unknown", False, "Label images unlike every class as unknown.")
    options.define(values, "output", "predictions.csv", "The table, with a row for each image.")
    text = "An accuracy, such as 0.95. The column `check` marks the rows to check to reach it."
    options.define(values, "target", 0.0, f"{text} Needs an audit.")
    options.define(values, "contrast", (), "Two groups, A,B, whose shares the report compares.")
    options.define(values, "sort_into", "", "Also make this folder, with a folder per class in it.")
    options.define(values, "copy", False, "Have --sort_into copy the images, and not link to them.")
    hosts.define_flags(values)


def run(values: flags.FlagValues, _: Given) -> None:
    hosts.share_images(values, _predict, _model)


def _model(values: flags.FlagValues) -> AnyModel:
    """Each host tunes for itself, and comes to the same model."""
    model, settings = options.classifier_or_model(values), options.regions_from(values)
    project = Project(values.images, model=model, adapt=values.adapt, seed=values.seed, **settings)
    return project.features.model


def _predict(values: flags.FlagValues, scan: hosts.Scan) -> None:
    output = options.output_path(values.output, ".csv")
    check_output(output, values.labels + values.audit)
    if values.copy and not values.sort_into:
        raise UldaError("--copy is for --sort_into. Give that too.")
    project = classifying.project_from(values, scan())
    settings: dict[str, Any] = {
        name: values[name].value for name in ("unknown", "contrast", "sort_into", "copy")
    }
    found, report, placed = write_results(project, output, target=values.target or None, **settings)
    classifier, predictions = project.classifier(), found.rows
    print(trust.of_fit(classifier), trust.of_report(report), sep="\n")
    _remark(predictions, list(report["counts"]))
    if values.unknown:
        enough = classifier.check.calibrated
        print(
            _ABOUT_UNKNOWN
            + ("up to about a tenth." if enough else "with so few labels, perhaps a third.")
        )
    print(f"\nWrote {counted(len(predictions), 'row')} to {output}.")
    print(f"Wrote the report to {output.with_suffix('.html')} and {output.with_suffix('.json')}.")
    if report.get("shares") or report["groups"]:
        print(f"Wrote its figures and plots to {output.with_name(f'{output.stem}_figures')}.")
    if project.folder.layout:
        print(f"Wrote the counts and the boxes to {output.with_name(f'{output.stem}_regions')}.")
    if values.sort_into:
        print(f"Sorted {counted(placed, 'image')} into {values.sort_into}.")


def _remark(predictions: list[Prediction], classes: list[str]) -> None:
    if disputed := sum(row.note.startswith("your label;") for row in predictions):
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
