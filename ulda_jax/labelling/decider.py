"""Fitting to features in memory, and predicting from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax.labelling import cosines, decision, head_fits, tags
from ulda_jax.labelling.decision import Check, Rule
from ulda_jax.labelling.head_fits import AUTO
from ulda_jax.labels.answers import number_classes
from ulda_jax.propagation import Graph
from ulda_jax.propagation.linear import unit

_ROWS_AT_A_TIME = 1024


class Doubt(NamedTuple):
    """A label that the other labels speak against. For a tag, `given` is like "cat: yes"."""

    row: int
    given: str
    likelier: str
    score: float  # one minus the probability of `given`, from a fit without it


class Scores(NamedTuple):
    probabilities: np.ndarray  # [images, classes or tags]
    likeness: np.ndarray
    unknown: np.ndarray

    @property
    def best(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1)

    @property
    def confidence(self) -> np.ndarray:
        return self.probabilities.max(axis=1)

    @property
    def runner_up(self) -> np.ndarray:
        is_best = self.best[:, None] == np.arange(self.probabilities.shape[1])
        return np.where(is_best, -1, self.probabilities).argmax(axis=1)


@dataclass(frozen=True)
class Decider:
    """Get one from `fit_classes` or `fit_tags`. If it is `tagged`, its `classes` are tags."""

    head: str
    classes: list[str]
    rule: Rule
    check: Check
    tagged: bool = False
    doubts: Sequence[Doubt] = ()  # the likeliest mistake first
    copies: int = 0  # labelled images that repeat another, and were not counted again
    spread: float = 0.0  # the weight that `auto` gave to the unlabelled images

    def scores(self, features: Any) -> Scores:
        """`features[N,D]` is read a piece at a time, so it may be on disk."""
        rule, score = self.rule, head_fits.scorer(self.head)
        probabilities = np.empty((len(features), len(self.classes)), np.float32)
        likeness = np.zeros(len(features), np.float32)
        for start in range(0, len(features), _ROWS_AT_A_TIME):
            some = slice(start, start + _ROWS_AT_A_TIME)
            rows = np.asarray(features[some], np.float32)
            logits = rule.scale * score(rule.fitted, rows)
            probabilities[some] = tags.sigmoid(logits) if self.tagged else decision.softmax(logits)
            if not self.tagged:
                likeness[some] = (unit(rows) @ rule.directions.T + rule.offsets).max(axis=1)
        return Scores(probabilities, likeness, likeness < rule.threshold)


def fit_classes(
    features: np.ndarray, labels: Sequence[str], *, head: str = AUTO, graph: Graph | None = None
) -> Decider:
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
    check, copies = check._replace(labelled=len(labels)), len(labels) - len(kept)
    return Decider(head, classes, rule, check, False, _ranked(doubts), copies, fit.spread)


def usable_tags(marks: np.ndarray) -> np.ndarray:
    usable = (marks == 1).any(axis=0) & (marks == 0).any(axis=0)
    if not usable.any():
        raise UldaError("No tag has both a yes and a no yet. An empty cell is neither.")
    return usable


def fit_tags(features: np.ndarray, marks: np.ndarray, names: Sequence[str]) -> Decider:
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
    return Decider(AUTO, names, rule, check, True, _ranked(doubts), count - len(kept))


def _ranked(doubts: list[Doubt]) -> list[Doubt]:
    return sorted(doubts, key=lambda doubt: -doubt.score)
