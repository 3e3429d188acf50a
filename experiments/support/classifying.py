"""The flags that `predict` and `export` share."""

from typing import Any

from absl import flags

from experiments.support import options
from experiments.support.display import Bars
from experiments.support.options import SUFFIX
from ulda_jax import Classifier, Project, UldaError
from ulda_jax.images import Folder


def define_flags(values: flags.FlagValues) -> None:
    options.define_model(values)
    options.define_relearn(values)
    options.define_labels(values)
    text = "Labels of a random sample that you drew yourself. The table from `suggest --audit` goes"
    options.define_repeated(values, "audit", f"{text} to --labels.")
    options.define(values, "head", "auto", "The classifier.")
    options.define(values, "refine", False, "Let the unlabelled images shape the classes too.")
    options.define(values, "seed", 0, "Decides the tuning. Give the same to every command.")


def project_from(values: flags.FlagValues, folder: Folder | None) -> Project:
    if not values.labels and not values.model.endswith(SUFFIX):
        raise UldaError(f"Give --labels, or an exported {SUFFIX} classifier as --model.")
    names = ("seed", "head", "refine", "audit")
    settings: dict[str, Any] = {name: values[name].value for name in names}
    settings |= options.project_options(values) | {"progress": Bars()}
    model = options.classifier_or_model(values)
    if isinstance(model, Classifier) and not values.labels:
        if values.refine or (values["head"].present and values.head != model.head):
            flag = "refine" if values.refine else "head"
            raise UldaError(f"--{flag} changes the classifier, so it needs --labels.")
        settings["head"] = model.head
    project = Project(folder, values.labels, model=model, **settings)
    project.record.check_exists()
    return project
