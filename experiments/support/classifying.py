"""The flags that `predict` and `export` share."""

from absl import flags

from experiments.support import options, trust
from experiments.support.display import Bars
from ulda_jax._base.errors import UldaError
from ulda_jax.images.folders import Folder
from ulda_jax.labelling.classifier import Classifier
from ulda_jax.labelling.fitting import DEFAULT_HEAD, audited, fit_answers
from ulda_jax.labelling.head_fits import AUTO
from ulda_jax.labels.answers import read_answers
from ulda_jax.store import bundle
from ulda_jax.store.embedding import Embedded

_REFITTING = ("refine", "image_size", "combine", "pixel_range", "bands", "pad")


def define_flags(values: flags.FlagValues) -> None:
    options.define_model(values)
    options.define_labels(values)
    text = "Labels of randomly chosen images, to measure on and not to fit. The table from "
    options.define_repeated(values, "audit", f"{text}`suggest --audit` may go to --labels too.")
    text = f"The classifier. Default: {AUTO}, or with --model, {DEFAULT_HEAD}."
    options.define(values, "head", "", text)
    options.define(values, "refine", False, "Let the unlabelled images shape the classes too.")


def classifier_from(
    values: flags.FlagValues, folder: Folder | None
) -> tuple[Classifier, Embedded | None]:
    """Fit one to the labels, or load an exported one. Fitting may have embedded the folder."""
    exported = values.model.endswith(bundle.SUFFIX)
    if not values.labels and not exported:
        raise UldaError(f"Give --labels, or an exported {bundle.SUFFIX} classifier as --model.")
    answers = read_answers(values.labels, folder.entries if folder else [], values.audit)
    embedded = None
    if not exported or answers.entries or (values.labels and not answers.audit):
        head = values.head or (AUTO if options.uses_defaults(values) else "")
        model = options.model_from(values)
        classifier, embedded = fit_answers(model, answers, folder, head, values.refine, Bars())
    elif changing := [name for name in _REFITTING if values[name].value]:
        raise UldaError(f"--{changing[0]} changes the classifier, so it needs --labels.")
    else:
        classifier = Classifier.load(values.model, backbone=values.backbone, head=values.head)
        classifier = audited(classifier, answers, Bars())
    print(trust.report(classifier, unanswered=len(answers.asked) - len(answers.audit)))
    return classifier, embedded
