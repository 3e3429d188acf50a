"""Comparing models and heads on a user's labels, and saying when the labels cannot tell."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from ulda_jax import propagation
from ulda_jax._base.errors import UldaError
from ulda_jax._base.files import PathLike
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images.folders import scan
from ulda_jax.labelling import cosines
from ulda_jax.labelling.audit import Estimate, estimate
from ulda_jax.labelling.fitting import check_answers
from ulda_jax.labelling.head_fits import AUTO, COSINE
from ulda_jax.labels.answers import Labels, class_indices, read_answers, refuse_unreadable
from ulda_jax.propagation.auto import class_folds
from ulda_jax.recipes import parts
from ulda_jax.store.combined import AnyModel
from ulda_jax.store.embedding import embed_entries, embed_folder, with_pixel_range

Hits = Bool[np.ndarray, " held_out"]
Classes = Int[np.ndarray, " images"]

_LEVEL = 0.05
_FLIPS = 4000


class Standing(NamedTuple):
    model: str
    head: str
    accuracy: Estimate  # balanced: the mean of the classes' recalls
    worse: bool  # whether the labels show that it is behind the first


class Comparison(NamedTuple):
    standings: list[Standing]  # the highest first
    held_out: int
    untested: list[str]  # classes with one label, which cannot be left out


def compare(
    models: Mapping[str, AnyModel],
    labels: Labels,
    images: PathLike,
    *,
    heads: Sequence[str] = (AUTO, COSINE),
    progress: Progress = silent,
) -> Comparison:
    """Cross-validate each head on each model, all with the same folds.

    An audit's labels are not used, so that they can still measure whichever is chosen.

    Args:
        models: From `load_model`, by the names to report them under.
        labels: A table of classes or a folder per class, or a list of them.
        images: The folder. The head `auto` also learns from its unlabelled images.
        heads: As for `fit_classifier`.
    """
    if not models or not heads:
        raise UldaError("Give one or more models, and one or more heads.")
    folder = scan(images)
    answers = read_answers(labels, folder.entries)
    if answers.tags:
        raise UldaError("Comparing needs a table of classes, and this is one of tags.")
    for head in heads:
        check_answers(answers, folder, head, refine=False)
    classes, indices = class_indices(answers.entries)
    _folds(indices)  # refuses before any image is embedded

    hits, kept = {}, None
    for name, model in models.items():
        seeing = with_pixel_range(model, folder, answers.entries, progress, new_classifier=True)
        pool = embed_folder(seeing, folder, progress).rows if AUTO in heads else None
        graph = propagation.neighbour_graph(pool.mapped()) if pool else None
        labelled = embed_entries(seeing, answers.entries, progress)
        refuse_unreadable(labelled.skipped)
        if kept is None:  # a copy of a held-out image would give its label away
            kept = cosines.originals(labelled.rows[:], indices)
        for head in heads:
            hits[name, head] = _held_out_hits(head, labelled.rows[kept], indices[kept], graph)
    truth = indices[kept][np.concatenate(_folds(indices[kept]))]
    untested = [name for number, name in enumerate(classes) if number not in truth]
    return Comparison(rank(hits, truth), len(truth), untested)


def _folds(labels: Classes) -> list[Classes]:
    if not (folds := class_folds(labels)):
        raise UldaError(
            "The labels are too few to compare anything: no class has two different images, so "
            "none can be left out."
        )
    return folds


def _held_out_hits(
    head: str, features: np.ndarray, labels: Classes, graph: propagation.Graph | None
) -> Hits:
    compiled = None if head == AUTO else jax.jit(parts.head(head).__call__)
    hits = []
    for fold in _folds(labels):
        rest = ~np.isin(np.arange(len(labels)), fold)
        if compiled:  # rows of zeros are padding, so every fold has one shape
            targets = np.eye(labels.max() + 1, dtype=np.float32)[labels] * rest[:, None]
            logits = np.asarray(compiled(features, targets, features))
        else:
            fit = propagation.fit_auto(graph, features[rest], labels[rest])
            logits = propagation.score(fit.linear, features)
        hits.append(logits[fold].argmax(axis=1) == labels[fold])
    return np.concatenate(hits)


def rank(hits: Mapping[tuple[str, str], Hits], truth: Classes) -> list[Standing]:
    """Order the candidates, each a model and a head, by which images of `truth` they got right.

    One is `worse` by a paired sign-flip test against the first. The level is shared among all
    ordered pairs, since the first was itself picked by these labels.
    """
    weights = 1 / np.bincount(truth)[truth] / len(set(truth))
    worth = 1 / np.square(weights).sum()  # as many labels of equal weight are as precise
    order = sorted(hits, key=lambda candidate: -round(weights @ hits[candidate], 9))
    level = _LEVEL / max(len(hits) * (len(hits) - 1), 1)
    random, standings = np.random.default_rng(0), []
    for candidate in order:
        leads = weights * (hits[order[0]].astype(int) - hits[candidate])
        sizes, counts = np.unique(np.abs(leads[leads != 0]), return_counts=True)
        flips = random.binomial(counts, 0.5, (_FLIPS * len(hits), len(counts)))
        by_chance = np.mean((2 * flips - counts) @ sizes >= leads.sum() - 1e-9)
        accuracy = estimate(worth * float(weights @ hits[candidate]), worth)
        standings.append(Standing(*candidate, accuracy, bool(by_chance < level)))
    return standings
