"""Predicting images by fits that saw neither them, nor their near-duplicates, nor their groups."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ulda_jax.images.decoding import Entry
from ulda_jax.labelling import fitting, refining, tags
from ulda_jax.labelling.head_fits import AUTO
from ulda_jax.labels.answers import class_indices
from ulda_jax.propagation import Graph

if TYPE_CHECKING:
    from ulda_jax.labelling.project import Project

_FOLDS = 10


class Kinship(NamedTuple):
    """A number for each image's near-duplicates, and one for its group. With no groups, alike."""

    duplicates: np.ndarray
    groups: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Kinship":
        return Kinship(self.duplicates[rows], self.groups[rows])

    def apart_from(self, others: "Kinship") -> np.ndarray:
        return ~np.isin(self.duplicates, others.duplicates) & ~np.isin(self.groups, others.groups)


def kinship(
    project: "Project", entries: Sequence[Entry], features: np.ndarray, graph: Graph | None
) -> tuple[Kinship, Kinship]:
    """That of `entries`, and that of the graph's nodes."""
    count = len(entries)
    if graph:
        embedded = project.features.embedded(1)
        entries = [*entries, *(embedded.entries[row] for row in graph.rows)]
        features = np.concatenate([features, embedded.rows.take(graph.rows)])
    duplicates, named = fitting.duplicates_of(project, entries, features, graph), project.groups
    groups = np.unique([named.get(entry.name, "") for entry in entries], return_inverse=True)[1]
    found = Kinship(duplicates, groups if len(set(named.values())) > 1 else duplicates)
    return found.take(np.s_[:count]), found.take(np.s_[count:])


def folds_of(clusters: np.ndarray) -> list[np.ndarray]:
    """The rows of each fold. A cluster lies whole in one."""
    numbers = np.unique(clusters, return_inverse=True)[1] % _FOLDS
    return [np.flatnonzero(numbers == fold) for fold in range(numbers.max() + 1)]


def part_of(graph: Graph | None, keep: np.ndarray) -> Graph | None:
    if graph is None or not keep.any():
        return None
    links = graph.links[keep][:, keep]
    return graph._replace(rows=graph.rows[keep], coordinates=graph.coordinates[keep], links=links)


class HeldOut(NamedTuple):
    said: np.ndarray  # [images, the classifier's classes or tags]: true where it is predicted
    known: np.ndarray  # the same shape: whether the image's fit had a label for that class
    clusters: np.ndarray  # each image's group, or else its near-duplicates


def predict_as_new(project: "Project", entries: Sequence[Entry], queries: np.ndarray) -> HeldOut:
    """What the classifier would say of `entries`, had they and their kin not been there."""
    classifier, graph = project.classifier(), fitting.graph_for(project)
    answers, features = fitting.worth_fitting(project, *project.embedded_answers(), graph)
    kin, nodes = kinship(
        project, [*answers.entries, *entries], np.concatenate([features, queries]), graph
    )
    labelled, asked = kin.take(np.s_[: len(features)]), kin.take(np.s_[len(features) :])
    said = np.zeros((len(queries), len(classifier.classes)), bool)
    if not answers.entries:  # an exported classifier, used as it is
        scores = classifier.scores(queries)
        top = scores.best[:, None] == np.arange(said.shape[1])
        return HeldOut(
            scores.probabilities > 0.5 if classifier.tagged else top, ~said, asked.groups
        )

    if classifier.tagged:
        given = answers._replace(tags=classifier.classes).matrix()
    else:
        given = class_indices(answers.entries)[1]
        pool = project.features.embedded(1).rows.mapped() if classifier.refined else None
        spread = classifier.spread if classifier.head == AUTO else None
        refit = refining.refitter(
            classifier.head, features, given, queries, spread=spread, pool=pool
        )
    known, once = said.copy(), fitting.originals(labelled.duplicates, given)
    for fold in folds_of(asked.groups):
        keep = once & labelled.apart_from(asked.take(fold))
        if classifier.tagged:
            said[fold], known[fold] = tags.predict(features[keep], given[keep], queries[fold]), True
        else:
            logits = refit(keep, part_of(graph, nodes.apart_from(asked.take(fold))))[fold]
            known[fold] = np.isfinite(logits)
            said[fold, logits.argmax(axis=1)] = keep.any()
    return HeldOut(said, known, asked.groups)
