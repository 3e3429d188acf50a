"""The arrays that turn a head's logits into confidences, and its test for the unknown."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from ulda_jax._base.types import Head, Tree
from ulda_jax.geometry.vectors import matmul, unit
from ulda_jax.labelling import cosines
from ulda_jax.labelling.head_fits import HeadFit, fit_compiled
from ulda_jax.labelling.unknown import least_cosines

ENOUGH_TO_CALIBRATE = 5


class Rule(NamedTuple):
    """All the arrays that turn features into predictions."""

    fitted: Tree
    scale: Tree  # of the logits: the inverse of a temperature
    directions: Tree  # each class's mean direction
    threshold: Tree  # an image whose likeness is lower is unknown
    offsets: Tree = 0.0  # added to each class's cosine, so that one threshold serves them all

    def apply(self, head: Head, features: Array) -> tuple[Array, Array]:
        """Each row's probabilities, and its likeness to the nearest class."""
        probabilities = jax.nn.softmax(self.scale * head.score(self.fitted, features))
        likeness = matmul(unit(features), self.directions.T) + self.offsets
        return probabilities, likeness.max(axis=1)


class Check(NamedTuple):
    """What leaving out each label in turn showed. A class's only example cannot be left out."""

    labelled: int
    held_out: int
    accuracy: float | None  # in per cent
    calibrated: bool


class Doubt(NamedTuple):
    """A label that the other labels speak against. For a tag, `given` is like "cat: yes"."""

    image: Any  # its path, or for a fit to bare features its row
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


def softmax(logits: np.ndarray) -> np.ndarray:
    """Importing SciPy's would take longer than a whole prediction from cached features."""
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def fit_rule(head: Head, features: np.ndarray, labels: np.ndarray) -> tuple[Rule, Check]:
    return calibrate(fit_compiled(head, features, labels), features, labels)


def calibrate(fit: HeadFit, features: np.ndarray, labels: np.ndarray) -> tuple[Rule, Check]:
    truth = labels[fit.rows]
    # With too few to hold out, the labels' own scores are all there is to set a scale by.
    scale = 3.0 / max(np.ptp(fit.own_logits.astype(np.float64), axis=1).mean() / 2, 1e-9)
    if calibrated := len(truth) >= ENOUGH_TO_CALIBRATE:
        scale *= _best_scale(scale * fit.logits.astype(np.float64), truth)
    least = least_cosines(features, labels).astype(np.float32)
    threshold = np.median(least)
    directions = cosines.directions(features, labels)
    accuracy = 100 * float(np.mean(fit.logits.argmax(axis=1) == truth)) if len(truth) else None
    rule = Rule(fit.fitted, np.float32(scale), directions, threshold, threshold - least)
    return rule, Check(len(labels), len(truth), accuracy, calibrated)


def _best_scale(logits: np.ndarray, labels: np.ndarray) -> float:
    """Temperature scaling, on Platt's softened targets: a few right answers are not certainty."""
    count, ways = logits.shape
    doubt = 1 / (count + 2)
    targets = np.where(np.eye(ways)[labels] > 0, 1 - doubt, doubt / (ways - 1))
    low, high = -5.0, 5.0  # the log of the scale
    while high - low > 1e-6:  # the loss is convex, so its slope crosses zero once
        middle = (low + high) / 2
        slope = np.sum((softmax(np.exp(middle) * logits) - targets) * logits)
        low, high = (low, middle) if slope > 0 else (middle, high)
    return float(np.exp(low))
