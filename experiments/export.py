"""Write a classifier as one file that needs no run folder, and as ONNX.

ulda export --labels=labels.csv --images=photos
"""

from absl import flags

from experiments.support import classifying, options, trust
from experiments.support.command import Command
from experiments.support.flagfiles import Given
from ulda_jax.images.folders import scan
from ulda_jax.labelling.outputs import check_export_replaceable
from ulda_jax.store import bundle


def define_flags(values: flags.FlagValues) -> None:
    classifying.define_flags(values)
    options.define(values, "images", "", "The folder that the table names, and auto learns from.")
    options.define(values, "output", f"classifier{bundle.SUFFIX}", "The classifier's file.")
    options.define(
        values, "onnx", True, "Also write an .onnx file beside it. Needs the onnx extra."
    )


def run(values: flags.FlagValues, _: Given) -> None:
    output = options.output_path(values.output, bundle.SUFFIX)
    for path in (output, output.with_suffix(".onnx")) if values.onnx else (output,):
        check_export_replaceable(path)
    folder = scan(values.images) if values.images else None
    project = classifying.project_from(values, folder)
    classifier = project.classifier()
    print(trust.of_fit(classifier), trust.of_export(project), sep="\n")
    classifier.save(output)
    print(f"Wrote {output}.")
    if values.onnx:
        classifier.save_onnx(output.with_suffix(".onnx"))
        print(f"Wrote {output.with_suffix('.onnx')}.")


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    command.main()
