"""What made a classifier or a report: for the record, and in words for a paper."""

import platform
from collections import Counter
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
import scipy

import ulda_jax
from ulda_jax.labelling.head_fits import AUTO
from ulda_jax.labels.history import ACCEPTED, AUDIT, ORIGINS
from ulda_jax.store.describing import describe_model, model_in_words

if TYPE_CHECKING:
    from ulda_jax.labelling.project import Project

_AUTO = (
    "Labels were propagated over a nearest-neighbour graph of the images (Zhou et al., 2004), and "
    "distilled into a linear classifier, which was blended with a ridge regression on the labels."
)


def made_by(project: "Project") -> dict[str, Any]:
    answers = project.answers()
    events = (answers.events[entry.name] for entry in answers.entries)
    origins = Counter(ACCEPTED if event.accepted else event.origin for event in events)
    origins[AUDIT] = len(project.answers(audit=True).entries)
    return {
        "versions": {x.__name__: x.__version__ for x in (ulda_jax, jax, np, scipy)}
        | {"python": platform.python_version()},
        "model": describe_model(project.features.model),
        "settings": {name: getattr(project, name) for name in ("head", "refine", "group")},
        "seed": project.seed,
        "labels": {origin: origins[origin] for origin in ORIGINS},
    }


def methods(project: "Project", report: dict[str, Any]) -> str:
    """A paragraph that says only what was done for this report."""
    classifier, labels = project.classifier(), report["made_by"]["labels"]
    given = sum(labels.values()) - labels[AUDIT] - labels[ACCEPTED]
    kind = f"{len(classifier.classes)} {'tags' if classifier.tagged else 'classes'}"
    sentences = [
        f"We used ulda_jax {ulda_jax.__version__} to sort {report['images']:,} images by {kind}.",
        f"Features came from {model_in_words(classifier.network)}.",
    ]
    if classifier is project.exported:
        sentences.append(f"The classifier had been fitted to {classifier.check.labelled:,} labels.")
    else:
        accepted = f", and accepted {labels[ACCEPTED]:,} predictions after looking at them"
        sentences.append(f"We labelled {given:,} images{accepted * bool(labels[ACCEPTED])}.")
    if classifier.tagged:
        sentences.append("Each tag was predicted by a ridge regression, with Platt scaling.")
    elif classifier.spread:
        sentences.append(_AUTO)
    else:
        head = "a ridge regression" if classifier.head == AUTO else f"the head {classifier.head}"
        more = ", fitted also to images that label propagation had labelled" * classifier.refined
        sentences.append(f"Classes were predicted by {head}{more}.")
    if not report.get("accuracy"):
        return " ".join([*sentences, "Accuracy was not measured."])
    size, unanswered = labels[AUDIT], report["audit"]["unanswered"]
    sentences.append(
        f"Separately, we labelled {size:,} images drawn at random, and fitted nothing to those "
        "answers."
    )
    if unanswered:
        sentences.append(f"Intervals allow for any answer to {unanswered:,} more that were drawn.")
    if table := report["accuracy"].get("table"):
        value, low, high = (f"{table[key]:.1%}" for key in ("value", "low", "high"))
        sentences.append(
            f"By that sample, {value} of the final labels are right (95% interval {low} to {high}; "
            "Wilson's, with the correction for continuity)."
        )
    if report.get("shares"):
        within = ", also within each group" * bool(report["groups"])
        sentences.append(
            f"Shares were estimated by prediction-powered inference{within}: the sample was "
            "post-stratified on the predicted probabilities, and intervals invert the score test."
        )
    if "new_images" in report["accuracy"] and classifier is not project.exported:
        kin = "near-duplicates and group" if len(report["groups"]) > 1 else "near-duplicates"
        sentences.append(
            "For the accuracy on new images, each image of the sample was predicted by a fit "
            f"without it and its {kin}."
        )
    return " ".join(sentences)
