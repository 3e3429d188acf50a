"""A fitted classifier: everything between an image file and its label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jax
from jax import Array

from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import PathLike, as_path
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images.buckets import local_copy
from ulda_jax.labelling import head_fits
from ulda_jax.labelling.audit import Audit
from ulda_jax.labelling.decider import Decider, Scores
from ulda_jax.labelling.decision import Check, Rule
from ulda_jax.labelling.predictions import (
    SKIPPED_NOTE,
    UNKNOWN,
    Given,
    Prediction,
    class_rows,
    recognise,
    remember,
    tag_rows,
)
from ulda_jax.labels.answers import Answers
from ulda_jax.store import bundle, checkpoints, packing
from ulda_jax.store.combined import AnyModel
from ulda_jax.store.embedding import Embedded, embed_folder


@dataclass(frozen=True)
class Classifier:
    """Get one from `fit_classifier` or `Classifier.load`.

    Attributes:
        model: What turns images into features.
        head: The name of the head.
        classes: The classes in order, or the tags if `tagged`.
        check: Leaving out each label in turn: `labelled`, `held_out`, `accuracy` in per cent or
            None, and whether confidences are `calibrated`.
        tagged: Whether an image has any number of tags, in place of one class.
        doubts: The labels most likely to be mistaken, each as the path, the label, a likelier one
            and the doubt, from 0 to 1. They are not saved.
        audit: If the labels hold an audit, its `size`, `accuracy` (`value`, `low` and `high`, in
            per cent), `recalls` and `confusions`. With tags, one for each. It is not saved.
    """

    model: AnyModel
    head: str
    classes: list[str]
    rule: Rule
    check: Check
    tagged: bool = False
    given: Sequence[Given] = ()
    doubts: Sequence[tuple[str, str, str, float]] = ()
    audit: Audit | Mapping[str, Audit] | None = None
    spread: float = 0.0  # the weight that `auto` gave to the unlabelled images

    def predict(
        self, images: PathLike, *, unknown: bool = False, progress: Progress = silent
    ) -> list[Prediction]:
        """A prediction for each image in a folder or archive, or for one file, in order of path.

        An image that you labelled keeps your label. With `unknown`, any other that is unlike every
        class gets the label "unknown".
        """
        check_unknown(self, unknown)
        return predict_embedded(self, embed_folder(self.model, images, progress), unknown=unknown)

    def save(self, path: PathLike) -> None:
        """Write one `.ulda` file that needs no run folder."""
        if Path(path).suffix != bundle.SUFFIX:
            raise UldaError(f"A classifier's file must end in {bundle.SUFFIX}, unlike {path}.")
        description, arrays = packing.pack_model(self.model)
        description |= {
            "head": self.head,
            "classes": self.classes,
            "tagged": self.tagged,
            "check": self.check._asdict(),
            "given": self.given,
        }
        arrays["rule"] = self.rule._replace(fitted=jax.tree.leaves(self.rule.fitted))
        bundle.write_bundle(as_path(path), description, checkpoints.flatten(arrays))

    @classmethod
    def load(cls, path: PathLike, *, backbone: str = "", head: str = "") -> "Classifier":
        """Read a `.ulda` file. A `backbone` or `head` of your own must be named again."""
        description, arrays = bundle.read_bundle(local_copy(path))
        if head not in ("", description["head"]):
            raise UldaError(f"{path} was fitted with the head {description['head']}, not {head}.")
        head = packing.confirmed("head", description["head"], head, path)
        model = packing.unpack_model(description, arrays, path, backbone)
        stored = checkpoints.subtree(arrays, "rule")
        leaves = [stored["fitted"][str(number)] for number in range(len(stored["fitted"]))]
        fitted = head_fits.restore(head, leaves, *stored["directions"].shape)
        return cls(
            model,
            head,
            description["classes"],
            Rule(**stored | {"fitted": fitted}),
            Check(**description["check"]),
            description.get("tagged", False),
            [Given(*one) for one in description.get("given", [])],
        )

    def save_onnx(self, path: PathLike) -> None:
        """Write an ONNX model from preprocessed `pixels` to `probabilities` and `likeness`.

        For tags there is no `likeness`, and each of the `probabilities` stands alone.
        """
        from ulda_jax.labelling.onnx_export import export_onnx  # needs the onnx extra

        head, rule = head_fits.traceable(self.head), jax.device_put(self.rule)

        def decide(features: Array) -> tuple[Array, ...]:
            if self.tagged:
                return (jax.nn.sigmoid(head.score(rule.fitted, features)),)
            return rule.apply(head, features)

        outputs, about = ["probabilities"], {"classes": self.classes, "tagged": self.tagged}
        if not self.tagged:
            outputs.append("likeness")
            about["unknown_below"] = float(rule.threshold)
        export_onnx(as_path(path), self.model, decide, outputs, about)


def classifier_of(model: AnyModel, decider: Decider, answers: Answers) -> Classifier:
    """`decider` was fitted to the features of `answers.entries`, in that order."""
    return Classifier(
        model,
        decider.head,
        decider.classes,
        decider.rule,
        decider.check,
        decider.tagged,
        given=remember(answers.entries + answers.audit, answers),
        doubts=[(answers.entries[doubt.row].name, *doubt[1:]) for doubt in decider.doubts],
        spread=decider.spread,
    )


def scores_of(classifier: Classifier, embedded: Embedded) -> Scores:
    """What the model says, whatever the user said."""
    parts = classifier.head, classifier.classes, classifier.rule, classifier.check
    return Decider(*parts, classifier.tagged).scores(embedded.rows)


def predict_embedded(
    classifier: Classifier, embedded: Embedded, *, unknown: bool = False
) -> list[Prediction]:
    """`Classifier.predict`, for images that are embedded already."""
    check_unknown(classifier, unknown)
    scores, names = scores_of(classifier, embedded), [entry.name for entry in embedded.entries]
    own = recognise(classifier.given, embedded.entries, embedded.digests)
    if classifier.tagged:
        rows = tag_rows(names, scores.probabilities, classifier.classes, own)
    else:
        rows = class_rows(names, scores, classifier.classes, own, unknown)
    rows += [Prediction(n, "", None, SKIPPED_NOTE + why) for n, why in embedded.skipped.items()]
    return sorted(rows, key=lambda prediction: prediction.path)


def check_unknown(classifier: Classifier, unknown: bool) -> None:
    if unknown and classifier.tagged:
        raise UldaError("Only classes can be unknown. With tags, such an image gets none.")
    if unknown and UNKNOWN in classifier.classes:
        raise UldaError(f"A class is already called '{UNKNOWN}'. Rename it to mark unknown images.")
