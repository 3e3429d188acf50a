"""The methods paragraph, which says only what was done for one report."""

from collections.abc import Iterator
from typing import Any

import ulda_jax
from ulda_jax.adaptation.weighing import EQUAL
from ulda_jax.images.reports import counted
from ulda_jax.importers.cells import ACCEPTED, IMPORTED
from ulda_jax.labelling.classifier import Classifier
from ulda_jax.labelling.head_fits import AUTO
from ulda_jax.labelling.snapshot import Snapshot
from ulda_jax.store.describing import model_in_words

_AUTO = (
    "Labels were propagated over a nearest-neighbour graph of the images (Zhou et al., 2004), and "
    "distilled into a linear classifier, which was blended with a ridge regression on the labels."
)


def methods(snapshot: Snapshot, classifier: Classifier, report: dict[str, Any]) -> str:
    kind = f"{len(classifier.classes)} {'tags' if classifier.tagged else 'classes'}"
    images = f"{report['images']:,} images"
    if layout := snapshot.folder.layout:
        regions = "tiles" if layout.kind == "tiles" else "objects"
        images = f"{report['images']:,} {regions} in {counted(len(layout.sizes), 'image')}"
    return " ".join(
        [
            f"We used ulda_jax {ulda_jax.__version__} to sort {images} by {kind}.",
            f"Features came from {model_in_words(classifier.network)}.",
            *_labels(snapshot, classifier, report),
            *_head(classifier, report),
            *_measurement(report),
        ]
    )


def _labels(snapshot: Snapshot, classifier: Classifier, report: dict[str, Any]) -> Iterator[str]:
    labels = report["made_by"]["labels"]
    if exported := snapshot.settings.exported:
        then = (
            "was used as it was" if classifier is exported else "was fitted again with the new ones"
        )
        yield f"A classifier of {counted(exported.check.labelled, 'earlier label')} {then}."
    own = sum(labels.values()) - labels[ACCEPTED] - labels[IMPORTED]
    parts = {
        f"labelled {counted(own, 'image')}": own,
        f"imported {counted(labels[IMPORTED], 'label')}": labels[IMPORTED],
        f"accepted {counted(labels[ACCEPTED], 'prediction')} after looking at them": labels[
            ACCEPTED
        ],
    }
    if done := [text for text, count in parts.items() if count]:
        yield f"We {', '.join(done[:-1])}{' and ' * (len(done) > 1)}{done[-1]}."
    if held := len(snapshot.standing.events.keys() - snapshot.taught().events.keys()):
        yield f"The last {counted(held, 'answer')} corrected the table, and not the classifier."
    if agreed := report.get("agreement"):
        kappa = f" (Cohen's kappa {agreed['kappa']:.2f})" if "kappa" in agreed else ""
        yield (
            f"Of {counted(agreed['images'], 'image')} with independent labels from more than one "
            f"source, {agreed['agreed']:,} were labelled alike{kappa}."
        )


def _head(classifier: Classifier, report: dict[str, Any]) -> Iterator[str]:
    made_by = report["made_by"]
    if (share := made_by.get("tuned_share", EQUAL)) != EQUAL:
        yield f"Held-out labels gave the tuned features {share:.0%} of the variance."
    if classifier.tagged:
        yield "Each tag was predicted by a ridge regression, with Platt scaling."
    elif classifier.spread:
        yield _AUTO
    else:
        # A file from before version 0.3 does not say whether the unlabelled images had a part.
        linear = "a ridge regression" if classifier.examples else "a linear classifier"
        head = linear if classifier.head == AUTO else f"the head {classifier.head}"
        more = ", fitted also to images that label propagation had labelled" * classifier.refined
        yield f"Classes were predicted by {head}{more}."
    if made_by["settings"]["unknown"]:
        yield "An image that resembled no class was called unknown, which counts as wrong."


def _measurement(report: dict[str, Any]) -> Iterator[str]:
    if not (audit := report.get("audit")):
        yield "Accuracy was not measured."
        return
    by_group = ", in proportion to each group's size" * (len(report["groups"]) > 1)
    how = (
        "of a sample that we chose ourselves" if audit["brought"] else f"drawn at random{by_group}"
    )
    fitted = (
        "They were fitted too, and each was scored by a fit without it (10-fold cross-validation)."
    )
    yield f"The audit was {counted(audit['size'], 'labelled image')} {how}."
    yield fitted
    if audit["unanswered"]:
        yield f"Intervals allow for any answer to {audit['unanswered']:,} more that were drawn."
    if table := report["accuracy"].get("table"):
        value, low, high = (f"{table[key]:.1%}" for key in ("value", "low", "high"))
        yield (
            f"Taking our own answers as right, {value} of the final labels are right (95% interval "
            f"{low} to {high}, from the score test with corrections for continuity and a finite "
            "folder)."
        )
    within = ", also within each group" * bool(report["groups"])
    yield (
        f"Shares were estimated by prediction-powered inference{within}: the sample was "
        "post-stratified on the predicted probabilities, and intervals invert the score test."
    )
    if "contrast" in report:
        yield "The difference between two groups has Newcombe's interval."
    if "new_images" in report["accuracy"]:
        yield "For the accuracy on new images, each fit also lacked those images' near-duplicates."
