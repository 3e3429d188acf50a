"""A table beside its audit, as arrays with a row for each image that could be read.

The audit measures the **reference fit**: that of the labels as they were when the latest audit
ended. An image whose answer is in that fit is predicted by a fold without it, so that it stands for
the rows that nobody answered.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy  # which loads `stats`, a slow import, only when it is used

from ulda_jax.importers.cells import AUDIT, IMPORTED, TAG, answered, as_answer
from ulda_jax.importers.corrections import UNKNOWN
from ulda_jax.labelling import fitting, held_out, tables, trees
from ulda_jax.labelling.decision import Scores
from ulda_jax.labelling.snapshot import Snapshot
from ulda_jax.record.draws import Sample, among, is_checked, sample_of
from ulda_jax.record.events import Event

_ROWS_AT_A_TIME = 8192
_NOT_RANDOM = 0.01  # the level at which a sample that the user brought is set aside


class Table:
    """The rows as they are delivered."""

    def __init__(self, snapshot: Snapshot, unknown: bool) -> None:
        self.snapshot, self.unknown = snapshot, unknown
        self.classifier, self.embedded, self.scores, names = tables.scored(snapshot)
        self.names: list[str] = names.tolist()
        self.tags = self.classifier.classes if self.classifier.tagged else []
        named = [snapshot.groups.get(name, "") for name in self.names]
        titles, self.groups = np.unique(named, return_inverse=True)
        self.titles: list[str] = titles.tolist() if snapshot.groups else []
        # Each row's section of the report: the whole folder, and then any groups.
        self.partitions = [np.zeros_like(self.groups), *([self.groups] if self.titles else [])]
        stated = snapshot.stated
        self.events = {row: stated[name] for row, name in enumerate(self.names) if name in stated}
        self.said = self.with_answers(
            self.labels(self.scores, self.classifier.classes), self.events
        )
        self.predicted = ~self.mask(row for row, e in self.events.items() if not self._is_open(e))
        self.checked = self.mask(row for row, e in self.events.items() if is_checked(e, self.tags))

    def mask(self, rows: Iterable[int]) -> np.ndarray:
        found = np.zeros(len(self.names), bool)
        found[list(rows)] = True
        return found

    def labels(self, scores: Scores, classes: Sequence[str]) -> np.ndarray:
        """Each row's predicted class, or the set of its predicted tags."""
        if not self.tags:
            return np.where(
                scores.unknown & self.unknown, UNKNOWN, np.array(classes, object)[scores.best]
            )
        patterns, which = np.unique(scores.probabilities > 0.5, axis=0, return_inverse=True)
        return np.array([frozenset(np.compress(x, classes).tolist()) for x in patterns], object)[
            which
        ]

    def with_answers(self, labels: np.ndarray, events: dict[int, Event]) -> np.ndarray:
        labels = labels.copy()
        for row, event in events.items():
            answer = as_answer(event.cells)
            if self.tags and isinstance(answer, dict):
                present = {tag: tag in labels[row] for tag in self.tags} | answer
                labels[row] = frozenset(tag for tag in self.tags if present[tag])
            elif not self.tags and isinstance(answer, str):
                labels[row] = answer
        return labels

    def _is_open(self, event: Event) -> bool:
        return not all(TAG + tag in (event.cells or {}) for tag in self.tags)


class Evidence:
    """What the audit says of a table. Its `sample` is empty if nothing measures it."""

    def __init__(self, table: Table) -> None:
        self.table, snapshot = table, table.snapshot
        self.digests = [snapshot.locator.folder_digests.get(name, "") for name in table.names]
        self.draws = [one for one in snapshot.draws if one.reached]
        # A person's own answers are taken as the truth. Accepted and imported ones are not.
        self.truth = {row: truth for row, e in table.events.items() if (truth := _truth(e))}
        self.start, self.set_aside = 0, False
        self.sample = self.sample_from(0)
        if self.is_empty:
            return
        self._predict()
        for number, one in enumerate(self.draws):
            if one.draw.brought and not self._looks_random(number):
                self.start, self.set_aside = number + 1, True
        self.sample = self.sample_from(self.start)

    @property
    def is_empty(self) -> bool:
        return not any(row in self.truth for row in np.flatnonzero(self.sample.drawn).tolist())

    def sample_from(self, start: int, end: int | None = None) -> Sample:
        return sample_of(self.draws[:end], self.table.names, self.digests, start)

    def chances(self, name: str) -> np.ndarray:
        """Each row's probability of a class, a branch or a tag, by the reference fit."""
        under = [
            c
            for c, x in enumerate(self.classes)
            if x == name or (not self.table.tags and trees.is_under(x, name))
        ]
        found = self._scores.probabilities[:, under].sum(axis=1)
        found[self._held] = self._held_out.probabilities[:, under].sum(axis=1)
        return found

    def measured(self, sample: Sample) -> np.ndarray:
        """What each row would say had nobody answered it since it could first be drawn."""
        return self.table.with_answers(self.predictions, self.stored(sample))

    def stored(self, sample: Sample) -> dict[int, Event]:
        """The accepted and imported labels that a sample checks."""
        return {row: event for row, event in self._unchecked.items() if sample.unchecked[row]}

    def doubt(self, labels: np.ndarray) -> np.ndarray:
        """The reference fit's probability that each row is not as `labels` say."""
        sure = _probability_of(labels, self._scores.probabilities, self.classes)
        sure[self._held] = _probability_of(
            labels[self._held], self._held_out.probabilities, self.classes
        )
        return 1 - sure

    def errors(self, labels: np.ndarray, depth: int = 0) -> np.ndarray:
        """For each row 1 if its label is wrong, 0 if it is right, and NaN if nobody has said."""
        found = np.full(len(labels), np.nan)
        for row, truth in self.truth.items():
            found[row] = is_wrong(labels[row], truth, self.table.tags, depth)
        return found

    @cached_property
    def _unchecked(self) -> dict[int, Event]:
        """Each row's latest accepted or imported label, whether or not it still stands."""
        table = self.table
        found = {name: e for name, e in table.snapshot.past() if _is_unchecked(e, table.tags)}
        digests = dict(zip(table.snapshot.locator.digests(found), found.values(), strict=True))
        own = {row: e for row, e in table.events.items() if _is_unchecked(e, table.tags)}
        return {row: digests[x] for row, x in enumerate(self.digests) if x in digests} | own

    def _predict(self) -> None:
        table, snapshot, latest = self.table, self.table.snapshot, self.draws[-1].draw
        events, labelled = dict(snapshot.standing.events), among(self.digests, latest.unchecked)
        since = (labelled | among(self.digests, latest.predicted)) & ~self.sample.drawn
        for row in np.flatnonzero(since).tolist():
            if (
                events.pop(name := table.names[row], None)
                and labelled[row]
                and row in self._unchecked
            ):
                events[name] = self._unchecked[row]
        self.fit = fitting.fit(snapshot, events)
        classifier, examples, *_ = self.fit
        self.classes = classifier.classes
        same = classifier is table.classifier
        self._scores = table.scores if same else _compact_scores(classifier, table.embedded.rows)
        fitted = set(examples.digests) if examples else set()
        self._held = np.flatnonzero(
            (self.sample.probability > 0) & [x in fitted for x in self.digests]
        )
        names = [table.names[row] for row in self._held]
        self._held_out = held_out.as_unanswered(snapshot, self.fit, names, table.unknown)
        self.predictions = table.labels(self._scores, self.classes)
        if names:
            probabilities, unknown, *_ = self._held_out
            self.predictions[self._held] = table.labels(
                Scores(probabilities, unknown, unknown), self.classes
            )

    def _looks_random(self, number: int) -> bool:
        """Whether the model is as sure of a draw's images as of those that they stand for."""
        sample, doubt = self.sample_from(number, number + 1), self.doubt(self.predictions)
        inside, rest = doubt[sample.drawn], doubt[(sample.probability > 0) & ~sample.drawn]
        return (
            not (len(inside) and len(rest))
            or scipy.stats.mannwhitneyu(inside, rest).pvalue >= _NOT_RANDOM
        )


def is_wrong(label: Any, truth: Any, tags: Sequence[str], depth: int = 0) -> float:
    """NaN if the truth is too vague to tell: a branch of classes, or only some of the tags."""
    if isinstance(truth, dict):
        if any((tag in label) != truth[tag] for tag in tags if tag in truth):
            return 1.0
        return 0.0 if truth.keys() >= {*tags} else np.nan
    label, truth = trees.at_depth(label, depth), trees.at_depth(truth, depth)
    return 0.0 if trees.is_under(truth, label) else np.nan if trees.is_under(label, truth) else 1.0


def _truth(event: Event) -> Any:
    own = {c: text for c, text in answered(event.cells).items() if c not in event.accepted}
    return as_answer(own) if event.origin != IMPORTED else None


def _is_unchecked(event: Event, tags: Sequence[str]) -> bool:
    return bool(answered(event.cells)) and event.origin != AUDIT and not is_checked(event, tags)


def _compact_scores(classifier: Any, rows: Any) -> Scores:
    """In half precision, since the table's own probabilities may fill a good part of the memory."""
    found = Scores(
        np.empty((len(rows), len(classifier.classes)), np.float16),
        np.empty(len(rows)),
        np.empty(len(rows), bool),
    )
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        some = slice(start, start + _ROWS_AT_A_TIME)
        for whole, part in zip(found, classifier.scores(rows[some]), strict=True):
            whole[some] = part
    return found


def _probability_of(labels: np.ndarray, chances: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    if len(labels) and isinstance(labels[0], frozenset):
        present = np.array([[tag in label for tag in classes] for label in labels], bool)
        return np.where(present, chances, 1 - chances).prod(axis=1, dtype=float)
    number_of = {name: number for number, name in enumerate(classes)}
    numbers = np.array([number_of.get(label, -1) for label in labels], int)
    return np.where(numbers >= 0, chances[np.arange(len(labels)), numbers], 0).astype(float)
