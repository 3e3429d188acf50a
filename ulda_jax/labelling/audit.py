"""Scoring answers against an audit's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.images.survey import digests
from ulda_jax.inference import Estimate, accuracy
from ulda_jax.labels.answers import Answers

if TYPE_CHECKING:
    from ulda_jax.labelling.classifier import Classifier
    from ulda_jax.labelling.project import Project


class Recall(NamedTuple):
    right: int
    of: int


class Audit(NamedTuple):
    size: int
    accuracy: Estimate  # in per cent
    recalls: dict[str, Recall]  # for each true class
    confusions: list[tuple[str, str, int]]  # true, predicted and how often; the commonest first


def per_cent(estimate: Estimate) -> Estimate:
    return Estimate(*(100 * x for x in estimate))


def audit_classes(
    truth: Sequence[str], said: Sequence[str], clusters: np.ndarray | None = None
) -> Audit:
    pairs = Counter(zip(truth, said, strict=True))
    recalls = {name: Recall(pairs[name, name], n) for name, n in sorted(Counter(truth).items())}
    confusions = [(true, other, n) for (true, other), n in pairs.items() if true != other]
    right = accuracy([a == b for a, b in zip(truth, said, strict=True)], clusters=clusters)
    ranked = sorted(confusions, key=lambda confusion: (-confusion[2], confusion))
    return Audit(len(truth), per_cent(right), recalls, ranked)


def audit_answers(project: "Project") -> tuple[Answers, np.ndarray]:
    answers, features = project.embedded_answers(audit=True)
    if answers.entries and bool(answers.tags) != project.classifier().tagged:
        raise UldaError("The audit and the classifier must both be of classes, or both of tags.")
    return answers, features


def truth_of(answers: Answers, names: Sequence[str]) -> np.ndarray:
    """[entries, names]: 1, 0, or NaN for a tag that is not answered."""
    if answers.tags:
        return answers._replace(tags=list(names)).matrix()
    labels = np.array([entry.label for entry in answers.entries], object)
    return (labels[:, None] == np.array(names, object)).astype(np.float32)


def audited(project: "Project") -> "Classifier":
    """The project's classifier, with its `audit`. Copies of files that were fitted are left out."""
    from ulda_jax.labelling.held_out import predict_as_new  # which needs the Classifier

    classifier, (answers, features) = project.classifier(), audit_answers(project)
    fitted, labelled = {one.digest for one in classifier.given}, project.answers().events
    pairs = zip(answers.entries, digests(answers.entries), strict=True)
    new = [entry.name in labelled or digest.hex() not in fitted for entry, digest in pairs]
    entries = [entry for entry, is_new in zip(answers.entries, new, strict=True) if is_new]
    if not entries:
        return classifier
    said, _, clusters = predict_as_new(project, entries, features[new])
    if not classifier.tagged:
        labels = [classifier.classes[row.argmax()] if row.any() else "" for row in said]
        return replace(
            classifier, audit=audit_classes([e.label for e in entries], labels, clusters)
        )
    marks = truth_of(answers, classifier.classes)[new]
    truth, words = (np.where(x > 0.5, "yes", "no").T for x in (marks, said))
    audits = {
        tag: audit_classes(true[rows].tolist(), word[rows].tolist(), clusters[rows])
        for tag, true, word, rows in zip(
            classifier.classes, truth, words, ~np.isnan(marks.T), strict=True
        )
        if rows.any()
    }
    return replace(classifier, audit=audits)
