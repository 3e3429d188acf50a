"""Comparing models and heads on a user's labels, and saying when the labels cannot tell."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from ulda_jax._base.errors import UldaError
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images.folders import Images, scan
from ulda_jax.importers.cells import AUDIT
from ulda_jax.importers.sources import Labels
from ulda_jax.inference import Estimate, balanced_accuracy
from ulda_jax.labelling.examples import originals
from ulda_jax.labelling.head_fits import AUTO, COSINE, check_head
from ulda_jax.labelling.held_out import Clusters, clusters_of, folds_of
from ulda_jax.labelling.recalls import per_cent
from ulda_jax.labelling.refining import refitter
from ulda_jax.project import Project
from ulda_jax.record.answers import number_classes, refuse_unreadable
from ulda_jax.store.combined import AnyModel

Hits = Bool[np.ndarray, " held_out"]
Classes = Int[np.ndarray, " images"]

_LEVEL = 0.05
_FLIPS = 4000


class Standing(NamedTuple):
    """How a model with a head did on the held-out labels."""

    model: str
    head: str
    accuracy: Estimate  # the mean of the classes' recalls, in per cent; not that on the folder
    worse: bool  # whether the labels show that it is behind the first


class Comparison(NamedTuple):
    """What `compare` found."""

    standings: list[Standing]  # the highest first
    held_out: int
    untested: list[str]  # classes whose labels cannot be left out without losing the class


def compare(
    models: Mapping[str, AnyModel],
    labels: Labels,
    images: Images,
    *,
    heads: Sequence[str] = (AUTO, COSINE),
    progress: Progress = silent,
    **options: Any,
) -> Comparison:
    """Find which model and head suit your labels, by cross-validating all on the same folds.

    Near-duplicates count once, and neither they nor members of a group stand on both sides of a
    fold. An audit's labels are not used, so that they can still measure whichever is chosen.

    Args:
        models: From `load_model`, by the names to report them under.
        labels: A table of classes, a folder per class, a dict or a data frame, or a list of them.
        images: The folder. The head `auto` also learns from its unlabelled images.
        heads: As for `fit_classifier`.
        progress: Called with a task's name, how much of it is done, and the total.
        options: Any further arguments of `Project`, such as `group` and `metadata`.

    Returns:
        The candidates in order, each with a score and whether it is surely worse than the first.
    """
    if not models or not heads:
        raise UldaError("Give one or more models, and one or more heads.")
    for head in heads:
        check_head(head)
    folder, candidates = scan(images), {}
    for name, model in models.items():
        project = Project(folder, labels, model=model, progress=progress, **options)
        project.record.check_exists()
        snapshot = project.snapshot()
        if (answers := snapshot.answers).tags:
            raise UldaError("Comparing needs a table of classes, and this is one of tags.")
        entries = [x for x in answers.entries if answers.events[x.name].origin != AUDIT]
        classes, indices = number_classes([entry.label for entry in entries])
        _folds(indices, Clusters(*[np.arange(len(indices))] * 2))  # before any image is embedded
        _, features, unread = project.features.of(entries)
        refuse_unreadable(unread)
        graph = project.features.graph() if AUTO in heads else None
        grouped, names = len(set(project.groups.values())) > 1, [entry.name for entry in entries]
        candidates[name] = (
            features,
            graph,
            clusters_of(snapshot, names, features, graph, grouped)[0],
        )

    clusters = _joined(
        [clusters for *_, clusters in candidates.values()], grouped or bool(project.folder.layout)
    )
    kept = originals(clusters.duplicates, indices)
    indices, hits = indices[kept], {}
    folds = _folds(indices, clusters.take(kept))
    truth = indices[np.concatenate([rows for rows, _ in folds])]
    for name, (features, graph, _) in candidates.items():
        for head in heads:
            refit = refitter(head, features[kept], indices)
            said = [refit(keep, graph, features[kept][rows]).argmax(axis=1) for rows, keep in folds]
            hits[name, head] = np.concatenate(said) == truth
    untested = [name for number, name in enumerate(classes) if number not in truth]
    return Comparison(rank(hits, truth), len(truth), untested)


def _joined(each: Sequence[Clusters], grouped: bool) -> Clusters:
    """Images that any model takes for near-duplicates are so for all, so the order is no matter."""
    joined = np.arange(len(each[0].duplicates))
    for duplicates, _ in each:
        numbers, counts = np.unique(duplicates, return_counts=True)
        for number in numbers[counts > 1]:
            members = joined[duplicates == number]
            joined[np.isin(joined, members)] = members.min()
    return Clusters(joined, each[0].groups if grouped else joined)


def _folds(labels: Classes, clusters: Clusters) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows that each fold scores, and a mask of those that it is fitted to."""
    by_class = np.argsort(labels, kind="stable")  # so that a class is spread over the folds
    _, firsts, members = np.unique(
        clusters.groups[by_class], return_index=True, return_inverse=True
    )
    folds = []
    for rows in (by_class[fold] for fold in folds_of(firsts[members])):
        keep = clusters.apart_from(clusters.take(rows))
        if len(rows := rows[np.isin(labels[rows], labels[keep])]):
            folds.append((rows, keep))
    if not folds:
        raise UldaError(
            "The labels are too few to compare anything: no class has two different images, in "
            "different groups if there are any, so none can be left out."
        )
    return folds


def rank(hits: Mapping[tuple[str, str], Hits], truth: Classes) -> list[Standing]:
    """Order the candidates, each a model and a head, by which images of `truth` they got right.

    One is `worse` by a paired sign-flip test against the first. The level is shared among all
    ordered pairs, since the first was itself picked by these labels.
    """
    weights = 1 / np.bincount(truth)[truth] / len(set(truth))
    order = sorted(hits, key=lambda candidate: -round(weights @ hits[candidate], 9))
    level = _LEVEL / max(len(hits) * (len(hits) - 1), 1)
    random, standings = np.random.default_rng(0), []
    for candidate in order:
        leads = weights * (hits[order[0]].astype(int) - hits[candidate])
        sizes, counts = np.unique(np.abs(leads[leads != 0]), return_counts=True)
        flips = random.binomial(counts, 0.5, (_FLIPS * len(hits), len(counts)))
        by_chance = np.mean((2 * flips - counts) @ sizes >= leads.sum() - 1e-9)
        accuracy = per_cent(balanced_accuracy(hits[candidate], truth))
        standings.append(Standing(*candidate, accuracy, bool(by_chance < level)))
    return standings
