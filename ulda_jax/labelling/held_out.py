"""Predicting labelled images by fits that did not see their answers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ulda_jax._base.lengths import unit
from ulda_jax.images.boxes import split_name
from ulda_jax.labelling import refining, tags
from ulda_jax.labelling.calibration import class_shifts, softmax
from ulda_jax.labelling.examples import duplicates_of, originals
from ulda_jax.labelling.fitting import Fit
from ulda_jax.labelling.head_fits import AUTO
from ulda_jax.labelling.snapshot import Snapshot
from ulda_jax.propagation import Graph, fit_detectors

FOLDS = 10


class Clusters(NamedTuple):
    """A number for each image's near-duplicates, and one for its group. With no groups, alike."""

    duplicates: np.ndarray
    groups: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Clusters":
        return Clusters(self.duplicates[rows], self.groups[rows])

    def apart_from(self, others: "Clusters") -> np.ndarray:
        return ~np.isin(self.duplicates, others.duplicates) & ~np.isin(self.groups, others.groups)


def clusters_of(
    snapshot: Snapshot,
    names: Sequence[str],
    features: np.ndarray,
    graph: Graph | None,
    by_group: bool,
) -> tuple[Clusters, Clusters]:
    """Those of some images, and those of the graph's nodes."""
    count = len(names)
    if graph:
        embedded = snapshot.features.embedded(1)
        names = [*names, *(embedded.entries[row].name for row in graph.rows)]
        features = np.concatenate([features, embedded.rows.take(graph.rows)])
    duplicates = groups = duplicates_of(snapshot, names, features, graph)
    if by_group or snapshot.folder.layout:  # the objects of one image are not independent
        named = [snapshot.groups.get(x, "") if by_group else split_name(x)[0] for x in names]
        groups = np.unique(named, return_inverse=True)[1]
    found = Clusters(duplicates, groups)
    return found.take(np.s_[:count]), found.take(np.s_[count:])


def stand_apart(snapshot: Snapshot, names: Sequence[str]) -> bool:
    """Whether some images can stand for new ones. Regions need enough images to fill the folds."""
    return not snapshot.folder.layout or len({split_name(name)[0] for name in names}) >= FOLDS


def folds_of(clusters: np.ndarray, count: int = FOLDS) -> list[np.ndarray]:
    """The rows of each fold. A cluster lies whole in one."""
    numbers = np.unique(clusters, return_inverse=True)[1] % count
    return [np.flatnonzero(numbers == fold) for fold in range(numbers.max(initial=-1) + 1)]


class Fold(NamedTuple):
    rows: np.ndarray  # of the images that it predicts
    keep: np.ndarray  # a mask of the examples that it is fitted to
    graph: Graph | None


class HeldOut(NamedTuple):
    probabilities: np.ndarray  # [images, the classifier's classes or tags]
    unknown: np.ndarray  # whether the image is unlike every class, if that was asked
    clusters: np.ndarray  # images that share a number may be right or wrong together
    labels: float  # how many a fold was fitted to


def as_unanswered(
    snapshot: Snapshot,
    fit: Fit,
    names: Sequence[str],
    unknown: bool = False,
    *,
    folds: int = FOLDS,
    share: float = 1.0,
) -> HeldOut:
    """What the table would say of some images had nobody answered for them, like its other rows.

    Each fold is fitted to a `share` of the remaining labels.
    """
    digests, made = np.array(snapshot.locator.digests(names), object), []
    fitted = fit.examples.digests if fit.examples else np.zeros(0, object)
    some = np.random.default_rng(0).random(len(fitted)) < share
    for rows in folds_of(digests, folds):
        out = set(digests[rows])
        made.append(Fold(rows, some & np.array([x not in out for x in fitted], bool), fit.graph))
    return _predict(snapshot, fit, names, made, np.unique(digests, return_inverse=True)[1], unknown)


def as_new(snapshot: Snapshot, fit: Fit, names: Sequence[str], by_group: bool) -> HeldOut:
    """What the classifier would say of images that were not there, nor their near-duplicates."""
    queries, (_, examples, graph, _) = _features(snapshot, names), fit
    known, features = (
        (examples.names.tolist(), examples.features) if examples else ([], queries[:0])
    )
    both, nodes = clusters_of(
        snapshot, [*known, *names], np.concatenate([features, queries]), graph, by_group
    )
    labelled, asked, made = both.take(np.s_[: len(known)]), both.take(np.s_[len(known) :]), []
    for rows in folds_of(asked.groups):
        apart = nodes.apart_from(asked.take(rows))
        made.append(Fold(rows, labelled.apart_from(asked.take(rows)), _part_of(graph, apart)))
    return _predict(snapshot, fit, names, made, asked.groups)


def _features(snapshot: Snapshot, names: Sequence[str]) -> np.ndarray:
    return snapshot.features.of(
        [entry for name in names if (entry := snapshot.images.entry(name))]
    )[1]


def _part_of(graph: Graph | None, keep: np.ndarray) -> Graph | None:
    if graph is None or not keep.any():
        return None
    links = graph.links[keep][:, keep]
    return graph._replace(rows=graph.rows[keep], coordinates=graph.coordinates[keep], links=links)


def _predict(
    snapshot: Snapshot,
    fit: Fit,
    names: Sequence[str],
    folds: Sequence[Fold],
    clusters: np.ndarray,
    unknown: bool = False,
) -> HeldOut:
    (classifier, examples, graph, _), queries = fit, _features(snapshot, names)
    if examples is None:
        scores = classifier.scores(queries)
        return HeldOut(
            scores.probabilities, scores.unknown & unknown, clusters, classifier.check.labelled
        )
    features, classes = examples.features, classifier.classes
    given = (
        examples.marks(classes)
        if classifier.tagged
        else np.searchsorted(classes, examples.answers.astype(str))
    )
    duplicates = duplicates_of(snapshot, examples.names.tolist(), features, graph)
    for _, keep, _ in folds:
        keep[keep] = originals(duplicates[keep], given[keep]) if keep.any() else False
    found, unlike = np.zeros((len(queries), len(classes)), np.float32), np.zeros(len(queries), bool)
    labels = float(np.mean([fold.keep.sum() for fold in folds])) if folds else 0.0
    if classifier.tagged:
        for rows, keep, _ in folds:
            found[rows] = tags.predict(features[keep], given[keep], queries[rows])
        return HeldOut(found, unlike, clusters, labels)

    pool = snapshot.features.embedded(1).rows.mapped() if classifier.refined else None
    spread = classifier.spread if classifier.head == AUTO else None
    refit = refining.refitter(classifier.head, features, given, spread=spread, pool=pool)
    for rows, keep, part in folds:
        found[rows] = refit(keep, part, queries[rows])
        if unknown and len(present := np.unique(given[keep])) > 1:
            directions, least, offsets = fit_detectors(
                features[keep], np.searchsorted(present, given[keep]), part
            )
            unlike[rows] = (unit(queries[rows]) @ directions.T + offsets).max(axis=1) < least
    absent = ~np.isfinite(found)
    found[absent] = found[~absent].min(initial=0)
    # The audit also calibrates the classifier, so a fold must not have a say in its own shift.
    label_of = dict(zip(examples.names[examples.sampled], given[examples.sampled], strict=True))
    truth = np.array([label_of.get(name, -1) for name in names])
    probabilities = np.zeros_like(found)
    for rows, _, _ in folds:
        others = (truth >= 0) & ~np.isin(np.arange(len(truth)), rows)
        rule = classifier.rule._replace(shift=class_shifts(found[others], truth[others]))
        probabilities[rows] = (
            softmax(np.where(absent[rows], -1e4, rule.scaled(found[rows]))) * ~absent[rows]
        )
    return HeldOut(probabilities, unlike, clusters, labels)
