"""Fitting a classifier to a project's labels, or to bare features."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ulda_jax._base.errors import UldaError, warn
from ulda_jax.images.decoding import Entry
from ulda_jax.labelling import decision, doubts, head_fits, provenance, refining, tags
from ulda_jax.labelling.classifier import Classifier
from ulda_jax.labelling.decision import Rule
from ulda_jax.labelling.features import FIRST_IMAGES
from ulda_jax.labelling.head_fits import AUTO, COSINE
from ulda_jax.labelling.predictions import contradictions, remember
from ulda_jax.labels.answers import Answers, class_indices, number_classes
from ulda_jax.propagation import Graph, duplicate_groups
from ulda_jax.propagation.auto import USUAL_SPREAD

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
        usable = _usable_tags(answers.matrix())
        if lacking := [tag for tag, use in zip(answers.tags, usable, strict=True) if not use]:
            warn(f"Left out until they have both a yes and a no: the tags {', '.join(lacking)}.")


def graph_for(project: "Project") -> Graph | None:
    """The graph of the unlabelled images, if the fit uses it."""
    answers = project.answers()
    wanted = answers.entries and not answers.tags and (project.refine or project.head == AUTO)
    return project.features.graph() if wanted and project.folder.entries else None


def fit(project: "Project", graph: Graph | None) -> Classifier:
    everything, features = project.embedded_answers()
    if project.exported and not everything.entries:
        return project.exported
    answers, features = worth_fitting(project, everything, features, graph)
    # `auto` did better than any refit of the class means, on every set tried.
    head = AUTO if project.refine and project.head == COSINE else project.head
    duplicates = duplicates_of(project, answers.entries, features, graph)
    if answers.tags:
        classifier = fit_tags(features, answers.matrix(), answers.tags, duplicates)
    else:
        labels = [entry.label for entry in answers.entries]
        pool = project.features.embedded(1).rows.mapped() if graph and head != AUTO else None
        classifier = fit_classes(features, labels, duplicates, head=head, graph=graph, pool=pool)
    named = (x._replace(image=answers.entries[x.image].name) for x in classifier.doubts)
    classifier = replace(
        classifier,
        model=project.features.model,
        check=classifier.check._replace(labelled=len(everything.entries)),
        given=remember(everything),
        doubts=[doubt for doubt in named if not answers.events[doubt.image].confirmed],
        made_by=provenance.made_by(project),
    )
    for first, second in contradictions(classifier.given)[:_MOST_NAMED]:
        warn(
            f"{first.path} and {second.path} are copies of one file, but are labelled "
            f"'{first.answer}' and '{second.answer}'."
        )
    return classifier


def worth_fitting(
    project: "Project", answers: Answers, features: np.ndarray, graph: Graph | None
) -> tuple[Answers, np.ndarray]:
    """All but the accepted predictions of which the user's own labels make a fit sure anyway.

    Those teach nothing, and many of them shrink a class to its most typical images.
    """
    own = np.array([not answers.events[entry.name].accepted for entry in answers.entries])
    if graph is None or own.all():
        return answers, features
    labels = class_indices(answers.entries)[1]
    if len(set(labels[own])) < 2:
        return answers, features
    queries = np.concatenate([features, project.features.embedded(1).rows.take(graph.rows[:1000])])
    logits = refining.refitter(AUTO, features, labels, queries, spread=USUAL_SPREAD)(own, graph)
    margins, count = np.diff(np.sort(logits)[:, -2:])[:, 0], len(labels)
    sure = (margins[:count] > np.median(margins[count:])) & (logits[:count].argmax(1) == labels)
    kept = np.flatnonzero(own | ~sure)
    return answers._replace(entries=[answers.entries[row] for row in kept.tolist()]), features[kept]


def duplicates_of(
    project: "Project", entries: Sequence[Entry], features: np.ndarray, graph: Graph | None
) -> np.ndarray:
    """A number for each of `entries`, which its copies and near-duplicates share."""
    rows = project.features.rows_of([entry.name for entry in entries])
    if graph and len(rows) == len(entries) and max(rows, default=0) < len(graph.duplicates):
        return graph.duplicates[rows]
    if project.folder.entries:  # which shows how near distinct images lie
        sample = project.features.embedded(FIRST_IMAGES).rows[:FIRST_IMAGES]
        features = np.concatenate([features, sample])
    return duplicate_groups(features)[: len(entries)]


def originals(duplicates: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """A mask of the rows that remain when near-duplicates with one answer count once."""
    keys = np.column_stack([duplicates, np.nan_to_num(answers, nan=-1)])
    return np.isin(np.arange(len(keys)), np.unique(keys, axis=0, return_index=True)[1])


def fit_classes(
    features: np.ndarray,
    labels: Sequence[str],
    duplicates: np.ndarray | None = None,
    *,
    head: str = AUTO,
    graph: Graph | None = None,
    pool: np.ndarray | None = None,
) -> Classifier:
    """`auto` uses the `graph` of the unlabelled images. With their `pool`, so does any head."""
    classes, indices = number_classes(labels)
    kept = _counted_once(features, indices, duplicates)
    features, indices = np.asarray(features, np.float32)[kept], indices[kept]
    fit = head_fits.fit_head(head, features, indices, graph)
    if graph and pool is not None:
        fit = refining.refined(head, fit, features, indices, graph, pool)
    rule, check = decision.calibrate(fit, features, indices, graph)
    found = doubts.of_classes(fit, features, indices, classes)
    return Classifier(
        None,
        head,
        classes,
        rule,
        check._replace(labelled=len(labels)),
        doubts=[doubt._replace(image=int(kept[doubt.image])) for doubt in found],
        spread=fit.spread,
        refined=fit.refined,
    )


def fit_tags(
    features: np.ndarray,
    marks: np.ndarray,
    names: Sequence[str],
    duplicates: np.ndarray | None = None,
) -> Classifier:
    """`marks[images, names]` holds 1, 0 or NaN. A tag without both a 1 and a 0 is left out."""
    usable = _usable_tags(marks)
    names, marks = [n for n, use in zip(names, usable, strict=True) if use], marks[:, usable]
    kept = _counted_once(features, marks, duplicates)
    marks = marks[kept]
    fit = tags.fit_tags(features[kept], marks)
    # A tag's only yes, or only no, cannot be left out.
    alike = np.where(marks == 1, (marks == 1).sum(axis=0), (marks == 0).sum(axis=0))
    tested = ~np.isnan(marks) & (alike > 1)
    check = decision.cross_validation(len(features), ((fit.held_out > 0) == marks)[tested])
    found = doubts.of_tags(np.where(tested, fit.held_out, np.nan), marks, names)
    found = [doubt._replace(image=int(kept[doubt.image])) for doubt in found]
    rule = Rule(fit.linear, np.float32(1), np.zeros((0, features.shape[1]), "f"), np.float32(-1))
    return Classifier(None, AUTO, names, rule, check, True, doubts=found)


def _usable_tags(marks: np.ndarray) -> np.ndarray:
    if not (usable := tags.usable(marks)).any():
        raise UldaError("No tag has both a yes and a no yet. An empty cell is neither.")
    return usable


def _counted_once(
    features: np.ndarray, answers: np.ndarray, duplicates: np.ndarray | None
) -> np.ndarray:
    once = originals(duplicate_groups(features) if duplicates is None else duplicates, answers)
    if copies := np.count_nonzero(~once):
        warn(f"{copies:,} of the labelled images are copies of others, or nearly, and count once.")
    return np.flatnonzero(once)
