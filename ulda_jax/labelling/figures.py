"""A table of predictions beside its audit, as arrays, and the figures that follow from them."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ulda_jax import inference
from ulda_jax.labelling.predictions import PredictionList
from ulda_jax.labels.corrections import MODEL, UNKNOWN, USER

Figure = dict[str, float]

CONFIDENCE = 0.9  # that a target is reached
_MISSED = 0.1  # the share of mistakes that a user is taken to accept. It only orders the rows


class Table(NamedTuple):
    """The rows that could be read, and arrays of `[rows, names]`."""

    rows: PredictionList
    names: list[str]  # the classifier's classes or tags, then those that it lacks
    said: np.ndarray  # true for the row's class, or its tags
    chances: np.ndarray  # the model's probability, or where the user has answered, that answer
    predicted: np.ndarray  # true where it is the model's word
    doubt: np.ndarray  # [rows]: the higher, the more worth checking

    @classmethod
    def of(cls, rows: PredictionList, others: list[str]) -> "Table":
        names, lacking = rows.classes + others, [(0, 0), (0, len(others))]
        chances = rows.probabilities
        if rows[0].tags:
            said = np.array([[tag.present for tag in row.tags.values()] for row in rows])
            authors = np.array([[tag.author for tag in row.tags.values()] for row in rows])
            sure = np.where(authors == USER, 1, np.where(said, chances, 1 - chances)).prod(axis=1)
            said, predicted = np.pad(said, lacking), np.pad(authors == MODEL, lacking)
        else:
            said = np.array([row.label for row in rows], object)[:, None] == np.array(names, object)
            authors = np.array([[row.author] for row in rows])
            sure = np.array([row.confidence or 0 for row in rows])
            predicted = np.broadcast_to(authors == MODEL, said.shape)
        chances = np.where(predicted, np.pad(chances, lacking), said)
        doubt = (1 - sure) * np.where((authors == MODEL).any(axis=1), 1, _MISSED)
        return cls(rows, names, said, chances, predicted, doubt - (authors == USER).all(axis=1))


def all_right(truth: np.ndarray, said: np.ndarray) -> np.ndarray:
    """For each row 1 if every tag is right, 0 if one is wrong, and otherwise NaN."""
    agree = np.where(np.isnan(truth), np.nan, truth == said)
    return np.where((agree == 0).any(axis=1), 0, agree.min(axis=1))


@dataclass
class Audited:
    """Rows outside the `frame` could not be drawn. They are labelled, and are taken as right."""

    table: Table
    frame: np.ndarray  # [rows]
    drawn: np.ndarray  # the sample's rows
    truth: np.ndarray  # [drawn, names]: 1, 0 or NaN
    unknown: bool  # whether an image of no class that was fitted should be called unknown

    @cached_property
    def answered(self) -> np.ndarray:
        return ~np.isnan(self.truth).all(axis=1)

    @cached_property
    def pairs(self) -> list[tuple[str, str]]:
        """The audit's answer and the table's, for each image that is answered, or each tag."""
        rows, names, said = self.table[:3]
        truth, drawn = self.truth[self.answered], self.drawn[self.answered]
        if rows[0].tags:
            words = [(f"{tag}: no", f"{tag}: yes") for tag in rows.classes]
            cells = np.argwhere(~np.isnan(truth[:, : len(words)]))
            return [
                (words[t][int(truth[r, t])], words[t][int(said[drawn[r], t])]) for r, t in cells
            ]
        names = rows.classes + [UNKNOWN] * len(names) if self.unknown else names
        return [(names[x.argmax()], rows[row].label) for x, row in zip(truth, drawn, strict=True)]

    @cached_property
    def right(self) -> np.ndarray:
        if tags := len(self.table.rows[0].tags):
            return all_right(self.truth[:, :tags], self.table.said[self.drawn, :tags])
        right = np.full(len(self.drawn), np.nan)
        right[self.answered] = [true == said for true, said in self.pairs]
        return right

    def of(self, among: np.ndarray) -> dict[str, Any]:
        """The figures for the rows in a mask: the folder, or a group."""
        table, audited = self.accuracy(among), int(np.sum(among[self.drawn] & self.answered))
        found = {"audited": audited, "accuracy": {"table": table} if table else {}}
        return found | ({"shares": self.shares(among)} if self.answered.any() else {})

    def accuracy(self, among: np.ndarray) -> Figure | None:
        right, size = self.right[among[self.drawn]], int(np.sum(among & self.frame))
        if np.isnan(right).all():
            return None
        found = inference.accuracy(right, population=size)
        return _of_whole(found, size, among.sum() - size, among.sum())

    def shares(self, among: np.ndarray) -> dict[str, Figure]:
        inside, some = np.flatnonzero(among & self.frame), among[self.drawn]
        found = [inference.Estimate(0, 0, 0)] * len(self.table.names)
        if len(inside):
            places = np.searchsorted(inside, self.drawn[some])
            found = inference.shares(self.table.chances[inside], places, self.truth[some])
        known = self.table.said[among & ~self.frame].sum(axis=0)
        return {
            name: _of_whole(share, len(inside), count, among.sum())
            for name, share, count in zip(self.table.names, found, known, strict=True)
        }

    def summary(self) -> dict[str, Any]:
        """Recalls and confusions. An image that is not answered may be of any class."""
        counts, missing, recalls = Counter(self.pairs), int(np.sum(~self.answered)), {}
        for name, total in sorted(Counter(true for true, _ in self.pairs).items()):
            right = counts[name, name]
            hits = np.repeat([1, 0, np.nan], [right, total - right, missing])
            recalls[name] = {"right": right, "of": total} | inference.accuracy(hits)._asdict()
        confusions = [
            {"true": true, "predicted": said, "count": count}
            for (true, said), count in counts.most_common()
            if true != said
        ]
        sizes = {"size": len(self.drawn) - missing, "unanswered": missing}
        return sizes | {"recalls": recalls, "confusions": confusions}

    def to_check(self, target: float) -> tuple[np.ndarray, bool]:
        """The rows to check, the least sure first, and whether the audit made them any fewer."""
        inside = np.flatnonzero(self.frame)
        order = np.argsort(-self.table.doubt[inside], kind="stable")
        places = np.argsort(order)[np.searchsorted(inside, self.drawn)]
        size, errors = len(inside), math.floor((1 - target) * len(self.frame) + 1e-9)
        count = inference.rows_to_check(size, places, self.right, errors, confidence=CONFIDENCE)
        return inside[order[:count]], not count or count < size - errors


def _of_whole(part: inference.Estimate, size: int, known: int, total: int) -> Figure:
    if size == total:
        return part._asdict()
    return {key: float((x * size + known) / total) for key, x in part._asdict().items()}
