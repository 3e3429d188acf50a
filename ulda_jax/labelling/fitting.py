"""Fitting a classifier to a project's labels, or to bare features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ulda_jax._base.errors import UldaError, warn
from ulda_jax.labelling import cosines, decision, head_fits, tags
from ulda_jax.labelling.audit import audit_classes, audit_tags
from ulda_jax.labelling.classifier import Classifier
from ulda_jax.labelling.decision import Check, Doubt, Rule
from ulda_jax.labelling.head_fits import AUTO, COSINE
from ulda_jax.labelling.predictions import contradictions, remember
from ulda_jax.labelling.refining import refined
from ulda_jax.labels.answers import class_indices, number_classes
from ulda_jax.propagation import Graph
from ulda_jax.recipes import parts

if TYPE_CHECKING:
    from ulda_jax.labelling.project import Project

MOST_LABELS = 20_000
_MOST_NAMED = 5


def check(project: "Project") -> None:
    """Refuse before any image is embedded."""
    answers = project.answers()
    if project.exported and not answers.entries:
        return
    if project.refine and not project.folder.entries:
        raise UldaError("Refining needs the unlabelled images.")
    if len(answers.entries) > MOST_LABELS:
        raise UldaError(
            f"There are {len(answers.entries):,} labels, and the limit is {MOST_LABELS:,}."
        )
    if not answers.entries and project.answers(audit=True).entries:
        raise UldaError("Every label belongs to an audit, which is never fitted to. Give others.")
    if not answers.tags:
        class_indices(answers.entries)
    elif project.refine or project.head not in (AUTO, COSINE, "linear"):
        raise UldaError("Tags have a linear head of their own, and take no other, nor refining.")
    else:
        usable = usable_tags(answers.matrix())
        if lacking := [tag for tag, use in zip(answers.tags, usable, strict=True) if not use]:
            warn(f"Left out until they have both a yes and a no: the tags {', '.join(lacking)}.")


def graph_for(project: "Project") -> Graph | None:
    """The graph of the unlabelled images, if the fit uses it."""
    answers = project.answers()
    wanted = answers.entries and not answers.tags and (project.refine or project.head == AUTO)
    return project.features.graph() if wanted and project.folder.entries else None


def fit(project: "Project", graph: Graph | None) -> Classifier:
    answers, features = project.embedded_answers()
    if project.exported and not answers.entries:
        return _audited(project.exported, project)
    # `auto` did better than any refit of the class means, on every set tried.
    head = AUTO if project.refine and project.head == COSINE else project.head
    if answers.tags:
        classifier = fit_tags(features, answers.matrix(), answers.tags)
    else:
        labels = [entry.label for entry in answers.entries]
        classifier = fit_classes(features, labels, head=head, graph=graph)
    if graph and head != AUTO:
        sample = project.features.embedded(1).rows.take(graph.rows)
        fitted = refined(parts.head(head), features, class_indices(answers.entries)[1], sample)
        classifier = replace(classifier, rule=classifier.rule._replace(fitted=fitted))
    classifier = replace(
        classifier,
        model=project.features.model,
        given=remember(answers),
        doubts=[x._replace(image=answers.entries[x.image].name) for x in classifier.doubts],
    )
    for first, second in contradictions(classifier.given)[:_MOST_NAMED]:
        warn(
            f"{first.path} and {second.path} are copies of one file, but are labelled "
            f"'{first.answer}' and '{second.answer}'."
        )
    return _audited(classifier, project)


def _audited(classifier: Classifier, project: "Project") -> Classifier:
    """The classifier, with its score on the audit's images."""
    answers, features = project.embedded_answers(audit=True)
    if not answers.entries:
        return classifier
    if bool(answers.tags) != classifier.tagged:
        raise UldaError("The audit and the classifier must both be of classes, or both of tags.")
    scores, classes = classifier.scores(features), classifier.classes
    if classifier.tagged:
        marks = answers._replace(tags=classes).matrix()
        return replace(classifier, audit=audit_tags(marks, scores.probabilities, classes))
    truth = [entry.label for entry in answers.entries]
    return replace(classifier, audit=audit_classes(truth, [classes[i] for i in scores.best]))


def fit_classes(
    features: np.ndarray, labels: Sequence[str], *, head: str = AUTO, graph: Graph | None = None
) -> Classifier:
    """Fit `head`, which uses the `graph` of the unlabelled images if it is `auto`."""
    classes, indices = number_classes(labels)
    kept = cosines.originals(features, indices)
    features, indices = np.asarray(features, np.float32)[kept], indices[kept]
    fit = head_fits.fit_head(head, features, indices, graph)
    rule, check = decision.calibrate(fit, features, indices)
    chances, given = decision.softmax(rule.scale * fit.logits), indices[fit.rows]
    doubts = [
        Doubt(int(kept[row]), classes[own], classes[odds.argmax()], float(1 - odds[own]))
        for row, own, odds in zip(fit.rows, given, chances, strict=True)
        if odds[own] < odds.max()
    ]
    check = check._replace(labelled=len(labels))
    _warn_of_copies(len(labels) - len(kept))
    return Classifier(None, head, classes, rule, check, doubts=_ranked(doubts), spread=fit.spread)


def usable_tags(marks: np.ndarray) -> np.ndarray:
    usable = (marks == 1).any(axis=0) & (marks == 0).any(axis=0)
    if not usable.any():
        raise UldaError("No tag has both a yes and a no yet. An empty cell is neither.")
    return usable


def fit_tags(features: np.ndarray, marks: np.ndarray, names: Sequence[str]) -> Classifier:
    """`marks[images, names]` holds 1, 0 or NaN. A tag without both a 1 and a 0 is left out."""
    usable = usable_tags(marks)
    names, marks = [n for n, use in zip(names, usable, strict=True) if use], marks[:, usable]
    patterns = np.unique(np.nan_to_num(marks, nan=-1), axis=0, return_inverse=True)[1]
    kept = cosines.originals(features, patterns)
    count, marks = len(marks), marks[kept]
    fit = tags.fit_tags(features[kept], marks)
    # A tag's only yes, or only no, cannot be left out.
    alike = np.where(marks == 1, (marks == 1).sum(axis=0), (marks == 0).sum(axis=0))
    tested = ~np.isnan(marks) & (alike > 1)
    against = np.abs(marks - tags.sigmoid(fit.held_out))
    doubts = []
    for row, tag in np.argwhere(tested & (against > 0.5)):
        given, likelier = ("yes", "no") if marks[row, tag] else ("no", "yes")
        doubts.append(
            Doubt(int(kept[row]), f"{names[tag]}: {given}", likelier, float(against[row, tag]))
        )
    held_out = int(tested.sum())
    accuracy = 100 * (1 - len(doubts) / held_out) if held_out else None
    check = Check(count, held_out, accuracy, held_out >= decision.ENOUGH_TO_CALIBRATE)
    rule = Rule(fit.linear, np.float32(1), np.zeros((0, features.shape[1]), "f"), np.float32(-1))
    _warn_of_copies(count - len(kept))
    return Classifier(None, AUTO, names, rule, check, True, doubts=_ranked(doubts))


def _ranked(doubts: list[Doubt]) -> list[Doubt]:
    return sorted(doubts, key=lambda doubt: -doubt.score)


def _warn_of_copies(copies: int) -> None:
    if copies:
        warn(f"{copies:,} of the labelled images are copies of others, and count once.")
