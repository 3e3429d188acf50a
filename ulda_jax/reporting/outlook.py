"""What the classifier would get on new images, and what more labels would buy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ulda_jax import inference
from ulda_jax.importers.cells import as_answer
from ulda_jax.labelling import fitting, held_out
from ulda_jax.labelling.classifier import answer_of
from ulda_jax.labelling.fitting import Fit
from ulda_jax.labelling.held_out import HeldOut
from ulda_jax.labelling.snapshot import Snapshot
from ulda_jax.reporting.accuracy import Figure
from ulda_jax.reporting.evidence import is_wrong

MORE_LABELS = 100
_USUAL_SLOPE, _STEEPEST = 0.3, 0.6  # of the log of the error against the log of the labels


def on_new_images(
    snapshot: Snapshot, names: Sequence[str], missing: int = 0
) -> tuple[Figure | None, bool]:
    """From an even sample's answers, and whether the figure is for new groups too.

    Groups are left out whole where there are enough to fill the folds, as with patients. A few
    are taken to be the study's sites, from which more images will come.
    """
    fit, truth = fitting.fit(snapshot), _truth(snapshot, names)
    by_group = len(set(snapshot.groups.values())) >= held_out.FOLDS
    found = held_out.as_new(snapshot, fit, names, by_group)
    if by_group and not fit.classifier.tagged and _lacks_the_classes(fit, found, truth):
        found, by_group = held_out.as_new(snapshot, fit, names, False), False
    right = np.r_[_right(fit, found, truth), [np.nan] * missing]
    if np.isnan(right).all():
        return None, False
    estimate = inference.accuracy(right, clusters=np.r_[found.clusters, -1 - np.arange(missing)])
    # A fold's fit lacks labels, and errs more than the real one does.
    high = min(estimate.high + min((1 - estimate.value) / 4, 0.03), 1.0)
    return estimate._replace(high=high)._asdict(), by_group


def learning_curve(snapshot: Snapshot, names: Sequence[str]) -> dict[str, Any]:
    """The accuracy on a sample as the labels grow, and a guess at the next hundred's gain."""
    fit, truth, curve = fitting.fit(snapshot), _truth(snapshot, names), []
    for folds, share in ((2, 0.5), (2, 1.0), (held_out.FOLDS, 1.0)):
        found = held_out.as_unanswered(snapshot, fit, names, folds=folds, share=share)
        right = _right(fit, found, truth)
        if found.labels >= 2 and not np.isnan(right).all():
            curve.append({"labels": round(found.labels)} | inference.accuracy(right)._asdict())
    counts = np.array([point["labels"] for point in curve])
    if len(set(counts)) < 2:
        return {}
    errors = np.array([1 - point["value"] for point in curve])
    slope = -np.polyfit(np.log(counts), np.log(errors + 1 / len(names)), 1)[0]
    slope = np.clip((slope + _USUAL_SLOPE) / 2, 0, _STEEPEST)  # three points say little alone
    return {
        "curve": curve,
        "gain": float(errors[-1] * (1 - (1 + MORE_LABELS / counts[-1]) ** -slope)),
    }


def _truth(snapshot: Snapshot, names: Sequence[str]) -> list[Any]:
    return [
        as_answer((snapshot.standing.event(name) or snapshot.stated[name]).cells) for name in names
    ]


def _right(fit: Fit, found: HeldOut, truth: Sequence[Any]) -> np.ndarray:
    tags = fit.classifier.classes if fit.classifier.tagged else []
    said: list[Any] = [
        answer_of(fit.classifier, row) if row.any() or tags else "" for row in found.probabilities
    ]
    said = [{tag for tag in tags if answer[tag]} for answer in said] if tags else said
    return 1 - np.array(
        [is_wrong(x, true, tags) for x, true in zip(said, truth, strict=True)], float
    )


def _lacks_the_classes(fit: Fit, found: HeldOut, truth: Sequence[Any]) -> bool:
    """Whether the groups are the classes, so that a fold mostly has no label for an image's own."""
    classes = {name: number for number, name in enumerate(fit.classifier.classes)}
    absent = [
        row[classes[x]] == 0
        for row, x in zip(found.probabilities, truth, strict=True)
        if x in classes
    ]
    return 2 * sum(absent) > len(absent)
