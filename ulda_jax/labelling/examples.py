"""Choosing the answers that a classifier is fitted to."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np

from ulda_jax._base.errors import warn
from ulda_jax.importers.cells import LABEL, answered, as_answer
from ulda_jax.labelling import refining, trees
from ulda_jax.labelling.classifier import Classifier, answer_of
from ulda_jax.labelling.features import FIRST_IMAGES
from ulda_jax.labelling.head_fits import AUTO
from ulda_jax.labelling.snapshot import Snapshot
from ulda_jax.propagation import Graph, duplicate_groups
from ulda_jax.propagation.auto import USUAL_SPREAD
from ulda_jax.record.answers import Answers, number_classes
from ulda_jax.record.events import Event

_MOST_OWN, _MOST_ACCEPTED = 20_000, 2000
_STAND_INS = 10  # for each class of a classifier that kept no examples


class Examples(NamedTuple):
    names: np.ndarray  # empty for those that an exported classifier brings
    digests: np.ndarray
    features: np.ndarray
    answers: np.ndarray  # each a class, or `{tag: True or False}`
    own: np.ndarray  # whether it is no accepted prediction
    sampled: np.ndarray  # whether an audit drew it at random

    def take(self, rows: np.ndarray) -> "Examples":
        return Examples(*(column[rows] for column in self))

    def marks(self, tags: Sequence[str]) -> np.ndarray:
        """[examples, tags]: 1 for yes, 0 for no, and NaN where nobody has said."""
        rows = [[said.get(tag, np.nan) for tag in tags] for said in self.answers]
        return np.array(rows, np.float32).reshape(len(rows), len(tags))


def capped(snapshot: Snapshot, events: Mapping[str, Event]) -> dict[str, Event]:
    """The answers whose images are there. Past a fit's limits, the commonest classes give way."""
    by_name, entry, kept = snapshot.images.by_name, snapshot.images.entry, dict[str, Event]()
    for accepted, most in ((False, _MOST_OWN), (True, _MOST_ACCEPTED)):
        classes = defaultdict[str | None, list[str]](list)
        for name, event in events.items():
            if bool(event.accepted) != accepted or not (cells := event.cells):
                continue
            if (LABEL in cells or answered(cells)) and (name in by_name or entry(name)):
                classes[cells.get(LABEL)].append(name)
        # Ids are random, so each class gives a random sample, which a new answer hardly changes.
        shuffled = (heapq.nsmallest(most, x, lambda n: events[n].id) for x in classes.values())
        in_turn = (name for turn in zip_longest(*shuffled) for name in turn if name is not None)
        kept |= {name: events[name] for name in islice(in_turn, most)}
    return kept


def gather(snapshot: Snapshot, events: Mapping[str, Event], graph: Graph | None) -> Examples:
    tags, exported = snapshot.standing.tags, snapshot.settings.exported
    answers, features = snapshot.embedded_answers(Answers.of(events, tags, snapshot.images))
    names = [entry.name for entry in answers.entries]
    drawn = {x for one in snapshot.draws if not one.draw.brought for x in one.names[: one.reached]}
    examples = Examples(
        np.array(names, object),
        np.array(snapshot.locator.digests(names), object),
        features,
        np.array([as_answer(events[name].cells) for name in names], object),
        np.array([not events[name].accepted for name in names], bool),
        np.array([name in drawn for name in names], bool),
    )
    if exported and exported.tagged == bool(tags):
        earlier = _remembered(snapshot, exported)
        earlier = earlier.take(~np.isin(earlier.digests, examples.digests))
        examples = Examples(*map(np.concatenate, zip(examples, earlier, strict=True)))
    return examples if tags else _worth_fitting(snapshot, _with_leaves(examples, graph), graph)


def _remembered(snapshot: Snapshot, exported: Classifier) -> Examples:
    if exported.examples:
        digests, features, answers = exported.examples
    else:
        warn(
            "This classifier is from before version 0.3, and kept no examples. Its surest "
            "predictions here stand in for them. Give its labels too, if you have them."
        )
        features = snapshot.features.embedded(FIRST_IMAGES).rows[:FIRST_IMAGES]
        chances = exported.scores(features).probabilities
        surest = [np.argsort(-column)[:_STAND_INS] for column in chances.T]
        rows = np.unique(np.concatenate([x[chances[x, c] > 0.5] for c, x in enumerate(surest)]))
        features, digests = features[rows], [""] * len(rows)
        answers = [answer_of(exported, row) for row in chances[rows]]
    own = np.ones(len(features), bool)
    names, said = np.full(len(own), "", object), np.array(answers, object)
    return Examples(names, np.array(digests, object), features, said, own, ~own)


def _with_leaves(examples: Examples, graph: Graph | None) -> Examples:
    """An answer that names a branch of the classes' tree is given its likeliest class there."""
    branches = trees.branches(examples.answers)
    exact = np.array([answer not in branches for answer in examples.answers], bool)
    if exact.all():
        return examples
    classes, labels = number_classes(examples.answers[exact].tolist())
    features, answers = examples.features, examples.answers.copy()
    refit = refining.refitter(AUTO, features[exact], labels, spread=USUAL_SPREAD)
    logits = refit(np.ones(len(labels), bool), graph, features[~exact])
    allowed = [[trees.is_under(name, branch) for name in classes] for branch in answers[~exact]]
    answers[~exact] = np.array(classes, object)[np.where(allowed, logits, -np.inf).argmax(axis=1)]
    return examples._replace(answers=answers, sampled=examples.sampled & exact)


def _worth_fitting(snapshot: Snapshot, examples: Examples, graph: Graph | None) -> Examples:
    """All but the accepted predictions of which the user's own labels make a fit sure anyway.

    Those teach nothing, and many of them shrink a class to its most typical images.
    """
    own = examples.own
    if graph is None or own.all() or len(set(examples.answers[own])) < 2:
        return examples
    labels, features = number_classes(examples.answers.tolist())[1], examples.features
    queries = np.concatenate([features, snapshot.features.embedded(1).rows.take(graph.rows[:1000])])
    logits = refining.refitter(AUTO, features, labels, spread=USUAL_SPREAD)(own, graph, queries)
    margins, count = np.diff(np.sort(logits)[:, -2:])[:, 0], len(labels)
    sure = (margins[:count] > np.median(margins[count:])) & (logits[:count].argmax(1) == labels)
    return examples.take(own | ~sure)


def duplicates_of(
    snapshot: Snapshot, names: Sequence[str], features: np.ndarray, graph: Graph | None
) -> np.ndarray:
    """A number for each of some images, which its copies and near-duplicates share."""
    rows = snapshot.features.rows_of(names)
    if graph and len(rows) == len(names) and max(rows, default=0) < len(graph.duplicates):
        return graph.duplicates[rows]
    if snapshot.folder.entries:  # which shows how near distinct images lie
        sample = snapshot.features.embedded(FIRST_IMAGES).rows[:FIRST_IMAGES]
        features = np.concatenate([features, sample])
    return duplicate_groups(features)[: len(names)]


def originals(duplicates: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """A mask of the rows that remain when near-duplicates with one answer count once."""
    keys = np.column_stack([duplicates, np.nan_to_num(answers, nan=-1)])
    return np.isin(np.arange(len(keys)), np.unique(keys, axis=0, return_index=True)[1])
