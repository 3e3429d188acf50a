"""A fitted classifier: everything between an image file and its label."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import PathLike, as_path
from ulda_jax._base.progress import Progress, silent
from ulda_jax.geometry.vectors import TINY
from ulda_jax.images.buckets import local_copy
from ulda_jax.images.folders import Folder, Images, scan
from ulda_jax.importers.corrections import UNKNOWN
from ulda_jax.labelling import calibration, head_fits, predictions, tags
from ulda_jax.labelling.decision import CrossValidation, Rule, Scores
from ulda_jax.labelling.doubts import Doubt
from ulda_jax.labelling.predictions import Given, Prediction, PredictionList
from ulda_jax.labelling.recalls import Audit
from ulda_jax.store import bundle, checkpoints, packing
from ulda_jax.store.combined import AnyModel
from ulda_jax.store.embedding import Embedded, embed_folder

_ROWS_AT_A_TIME = 1024
# Of the images that a classifier was fitted among, about a tenth are unlike every class.
_FEWEST_TO_JUDGE, _UNFAMILIAR = 20, 0.25


class Remembered(NamedTuple):
    """What a classifier was fitted to, so that it can go on learning."""

    digests: Sequence[str]
    features: np.ndarray
    answers: Sequence[Any]


@dataclass(frozen=True, repr=False)
class Classifier:
    """Labels new images. Get one from `Project.classifier`, `fit_classifier` or `Classifier.load`.

    Attributes:
        model: What turns images into features.
        head: The name of the head.
        classes: The classes in order, or the tags if `tagged`.
        check: Leaving out each label in turn: `labelled`, `held_out`, `accuracy` in per cent or
            None, and whether confidences are `calibrated`. Labels are no random sample, so this is
            not the accuracy on the folder.
        tagged: Whether an image has any number of tags, in place of one class.
        doubts: The labels that are likely to be wrong, each as the path, the label, a likelier one
            and the probability that it is wrong. Confirmed labels are left out. They are not saved.
        audit: From `fit_classifier`, if the labels hold an audit: its `size`, `accuracy` (`value`,
            `low` and `high`, in per cent), `recalls` and `confusions`, as on new images. With tags,
            one for each. It is not saved. `Project.report` has more.
        spread: The weight that the head `auto` gave to the unlabelled images.
        refined: Whether they shaped another head.
        made_by: The versions, model and settings that it was fitted with.
        examples: The features and answers that it was fitted to. Given as a project's model, it
            goes on from them.
    """

    model: AnyModel | None  # None for a fit to bare features
    head: str
    classes: list[str]
    rule: Rule
    check: CrossValidation
    tagged: bool = False
    given: Sequence[Given] = ()
    doubts: Sequence[Doubt] = ()
    audit: Audit | Mapping[str, Audit] | None = None
    spread: float = 0.0
    refined: bool = False
    made_by: Mapping[str, Any] | None = None
    examples: Remembered | None = None

    def __repr__(self) -> str:
        kind = "tags" if self.tagged else "classes"
        return f"<Classifier of {len(self.classes)} {kind}, from {self.check.labelled:,} labels>"

    @property
    def network(self) -> AnyModel:
        if self.model is None:
            raise UldaError("This classifier was fitted to features, and cannot read images.")
        return self.model

    def predict(
        self, images: Images, *, unknown: bool = False, progress: Progress = silent
    ) -> PredictionList:
        """Label images. One that you labelled, or a copy of it, keeps your label.

        Args:
            images: A folder, an archive or one file; a list of paths or of PIL images; or a uint8
                array.
            unknown: Whether an image that is unlike every class gets the label "unknown".
            progress: Called with a task's name, how much of it is done, and the total.

        Returns:
            A list of `(path, label, confidence, note)` in order of path. Each has `probabilities`
            by class, and the list has them as an array.
        """
        check_unknown(self, unknown)
        folder = scan(images)
        embedded = embed_folder(self.network, folder, progress)
        scores = self.scores(embedded.rows)
        if note := unfamiliar_note(scores.unknown):
            warn(note)
        own = predictions.recognise(self.given, embedded, folder)
        return prediction_rows(self, embedded, folder, scores, own, unknown)

    def scores(self, features: Any) -> Scores:
        """Apply the head alone, whatever the user said of these images.

        Args:
            features: `[images, features]`. It is read a piece at a time, so it may be on disk.

        Returns:
            Each row's `probabilities`, its `likeness` to the nearest class, and whether that makes
            it `unknown`.
        """
        rule, score = self.rule, head_fits.scorer(self.head)
        probabilities = np.empty((len(features), len(self.classes)), np.float32)
        likeness = np.zeros(len(features), np.float32)
        for start in range(0, len(features), _ROWS_AT_A_TIME):
            some = slice(start, start + _ROWS_AT_A_TIME)
            rows = np.asarray(features[some], np.float32)
            logits = rule.scaled(score(rule.fitted, rows))
            probabilities[some] = (tags.sigmoid if self.tagged else calibration.softmax)(logits)
            if not self.tagged:
                lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows) + TINY)[:, None]
                likeness[some] = (rows @ rule.directions.T / lengths + rule.offsets).max(axis=1)
        return Scores(probabilities, likeness, likeness < rule.threshold)

    def predict_embedded(self, embedded: Embedded, folder: Folder, unknown: bool) -> PredictionList:
        """Do what `predict` does, for images whose features are at hand.

        Args:
            embedded: The features of the folder's images, and why any file has none.
            folder: As scanned.
            unknown: As for `predict`.

        Returns:
            As for `predict`.
        """
        own = predictions.recognise(self.given, embedded, folder)
        return prediction_rows(self, embedded, folder, self.scores(embedded.rows), own, unknown)

    def save(self, path: PathLike) -> None:
        """Write one file that holds the network and the head, and no image's name.

        Args:
            path: It ends in `.ulda`.
        """
        if (file := as_path(path)).suffix != bundle.SUFFIX:
            raise UldaError(f"A classifier's file must end in {bundle.SUFFIX}, unlike {path}.")
        description, arrays = packing.pack_model(self.network)
        description |= {
            "head": self.head,
            "classes": self.classes,
            "tagged": self.tagged,
            "check": self.check._asdict(),
            "given": self.given,
            "made_by": self.made_by,
            "spread": self.spread,
            "refined": self.refined,
        }
        arrays["rule"] = self.rule._replace(fitted=jax.tree.leaves(self.rule.fitted))
        if self.examples:
            digests, arrays["examples"], answers = self.examples
            description["examples"] = [digests, answers]
        bundle.write_bundle(file, description, checkpoints.flatten(arrays))

    @classmethod
    def load(cls, path: PathLike, *, backbone: str = "", head: str = "") -> "Classifier":
        """Read a classifier that `save` or `export` wrote. Opening it runs no code.

        Args:
            path: The `.ulda` file.
            backbone: `module:factory` again, if the backbone is your own.
            head: The same, for a head of your own.

        Returns:
            The classifier, which predicts as it did when it was saved.
        """
        description, arrays = bundle.read_bundle(local_copy(path))
        if head not in ("", description["head"]):
            raise UldaError(f"{path} was fitted with the head {description['head']}, not {head}.")
        head = packing.trusted_part("head", description["head"], head, path)
        model = packing.unpack_model(description, arrays, path, backbone)
        stored = checkpoints.subtree(arrays, "rule")
        leaves = [stored["fitted"][str(number)] for number in range(len(stored["fitted"]))]
        fitted = head_fits.restore(head, leaves, *stored["directions"].shape)
        examples = description.get("examples")
        return cls(
            model,
            head,
            description["classes"],
            Rule(**stored | {"fitted": fitted}),
            CrossValidation(**description["check"]),
            description["tagged"],
            [Given(*one) for one in description["given"]],
            spread=description["spread"],
            refined=description["refined"],
            made_by=description["made_by"],
            examples=examples and Remembered(examples[0], arrays["examples"], examples[1]),
        )

    def save_onnx(self, path: PathLike) -> None:
        """Write an ONNX model from preprocessed `pixels` to `probabilities` and `likeness`.

        For tags there is no `likeness`, and each of the `probabilities` stands alone.

        Args:
            path: The file to write. This needs the extra `onnx`.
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
        export_onnx(as_path(path), self.network, decide, outputs, about)


def check_unknown(classifier: Classifier, unknown: bool) -> None:
    if unknown and classifier.tagged:
        raise UldaError("Only classes can be unknown. With tags, such an image gets none.")
    if unknown and UNKNOWN in classifier.classes:
        raise UldaError(f"A class is already called '{UNKNOWN}'. Rename it to mark unknown images.")


def answer_of(classifier: Classifier, chances: np.ndarray) -> Any:
    """What one image's probabilities amount to: a class, or `{tag: True or False}`."""
    if classifier.tagged:
        return dict(zip(classifier.classes, (chances > 0.5).tolist(), strict=True))
    return classifier.classes[chances.argmax()]


def unfamiliar_note(unknown: np.ndarray) -> str:
    """What to tell the user, if too many of their images are `unknown` to a classifier."""
    if len(unknown) < _FEWEST_TO_JUDGE or unknown.mean() < _UNFAMILIAR:
        return ""
    return (
        f"{unknown.mean():.0%} of these images are unfamiliar to the classifier, where about a "
        "tenth is usual. They differ from those that it was fitted to, so its earlier accuracy "
        "may not hold. Label some of them, and audit again."
    )


def prediction_rows(
    classifier: Classifier,
    embedded: Embedded,
    folder: Folder,
    scores: Scores,
    own: Mapping[int, Given],
    unknown: bool,
    disputed: Collection[str] = (),
) -> PredictionList:
    """A row for each file. The user's `own` answers, by their rows in `embedded`, stand."""
    check_unknown(classifier, unknown)
    paths, classes = (
        predictions.as_paths(folder, [e.name for e in embedded.entries]),
        classifier.classes,
    )
    if classifier.tagged:
        rows = predictions.tag_rows(paths, scores.probabilities, classes, own)
    else:
        rows = predictions.class_rows(paths, scores, classes, own, unknown, disputed)
    unread = predictions.as_paths(folder, list(embedded.skipped))
    for path, why in zip(unread, embedded.skipped.values(), strict=True):
        rows.append(Prediction(path, "", None, predictions.SKIPPED_NOTE + why))
    return PredictionList(predictions.in_order(folder, rows), classes)
