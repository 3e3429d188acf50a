"""The flags that `predict` and `export` share."""

from typing import Any

from absl import flags

from experiments.support import options
from experiments.support.display import Bars
from ulda_jax import Classifier, Project, UldaError
from ulda_jax.images import Folder

SUFFIX = ".ulda"
_REFITTING = ("refine", "image_size", "combine", "pixel_range", "bands", "pad")


def define_flags(values: flags.FlagValues) -> None:
    options.define_model(values)
    options.define_labels(values)
    text = "Labels of randomly chosen images, to measure on and not to fit. The table from "
    options.define_repeated(values, "audit", f"{text}`suggest --audit` may go to --labels too.")
    options.define(values, "head", "auto", "The classifier.")
    options.define(values, "refine", False, "Let the unlabelled images shape the classes too.")
    options.define(values, "seed", 0, "The one that the audit was drawn with.")


def project_from(values: flags.FlagValues, folder: Folder | None) -> Project:
    """With an exported classifier as its model, and no labels to fit, it takes that as it is."""
    exported = values.model.endswith(SUFFIX)
    if not values.labels and not exported:
        raise UldaError(f"Give --labels, or an exported {SUFFIX} classifier as --model.")
    settings: dict[str, Any] = {
        name: values[name].value for name in ("seed", "head", "refine", "audit")
    }
    settings |= options.columns_from(values) | {"progress": Bars()}
    if values.labels:
        project = Project(folder, values.labels, model=options.model_from(values), **settings)
        project.labels.check_exists()
        if not exported or project.answers().entries or not project.answers(audit=True).entries:
            return project
    if changing := [name for name in _REFITTING if values[name].value]:
        raise UldaError(f"--{changing[0]} changes the classifier, so it needs --labels.")
    head = values.head if values["head"].present else ""
    classifier = Classifier.load(values.model, backbone=values.backbone, head=head)
    return Project(folder, values.labels, model=classifier, **settings)
