"""Write a classifier as one file that needs no run folder, and as ONNX.

ulda export --labels=labels.csv --images=photos
"""

from absl import flags

from experiments.support import classifying, options, trust
from experiments.support.command import Command
from experiments.support.flagfiles import Given
from ulda_jax.images import scan
from ulda_jax.labelling import write_classifier


def define_flags(values: flags.FlagValues) -> None:
    classifying.define_flags(values)
    options.define(values, "images", "", "The folder that the table names, and auto learns from.")
    options.define(values, "output", f"classifier{options.SUFFIX}", "The classifier's file.")
    options.define(
        values, "onnx", True, "Also write an .onnx file beside it. Needs the onnx extra."
    )


def run(values: flags.FlagValues, _: Given) -> None:
    output = options.output_path(values.output, options.SUFFIX)
    folder = scan(values.images) if values.images else None
    project = classifying.project_from(values, folder)
    measured = write_classifier(project, output, onnx=values.onnx)
    print(trust.of_fit(project.classifier()), *trust.accuracies(measured), sep="\n")
    print(f"Wrote {output}.")
    if values.onnx:
        print(f"Wrote {output.with_suffix('.onnx')}.")


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    command.main()
