"""The arrays that turn a head's logits into confidences, and its test for the unknown."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from ulda_jax._base.types import Head, Tree
from ulda_jax.geometry.vectors import matmul, unit
from ulda_jax.labelling.calibration import (
    ENOUGH_SAMPLED,
    ENOUGH_TO_CALIBRATE,
    class_scales,
    class_shifts,
)
from ulda_jax.labelling.head_fits import HeadFit
from ulda_jax.propagation.graph import Graph
from ulda_jax.propagation.unknown import fit_detectors


class Rule(NamedTuple):
    """All the arrays that turn features into predictions."""

    fitted: Tree
    scale: Tree  # the inverse of a temperature: one, or one for each class that may come first
    directions: Tree  # each class's detector: see `propagation.fit_detectors`
    threshold: Tree  # an image whose likeness is lower is unknown
    offsets: Tree = 0.0  # added to each detector's output, so that one threshold serves them all
    shift: Tree = np.float32(0)  # added to each class's logit, from an audit

    def scaled(self, logits: Any) -> Any:
        """Calibrated logits, in NumPy or JAX."""
        logits = logits + self.shift
        first = logits >= logits.max(axis=1, keepdims=True)
        return (self.scale * first).max(axis=1, keepdims=True) * logits

    def apply(self, head: Head, features: Array) -> tuple[Array, Array]:
        """Each row's probabilities, and its likeness to the nearest class."""
        probabilities = jax.nn.softmax(self.scaled(head.score(self.fitted, features)))
        likeness = matmul(unit(features), self.directions.T) + self.offsets
        return probabilities, likeness.max(axis=1)


class CrossValidation(NamedTuple):
    """What leaving out each label in turn showed. A class's only example cannot be left out."""

    labelled: int
    held_out: int
    accuracy: float | None  # in per cent
    calibrated: bool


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
        classes, parts = np.arange(self.probabilities.shape[1]), len(self.likeness) // 4096 + 1
        blocks = np.array_split(self.probabilities, parts)  # all of them may fill the memory
        return np.concatenate(
            [np.where(x.argmax(1)[:, None] == classes, -1, x).argmax(1) for x in blocks]
        )


def calibrate(
    fit: HeadFit,
    features: np.ndarray,
    labels: np.ndarray,
    graph: Graph | None = None,
    sampled: np.ndarray | None = None,
) -> tuple[Rule, CrossValidation]:
    """Enough labels that were `sampled` at random stand for the folder, and calibrate it alone."""
    truth, logits = labels[fit.rows], fit.logits
    drawn = np.zeros(len(truth), bool) if sampled is None else sampled[fit.rows]
    shift = class_shifts(logits[drawn], truth[drawn])
    used = drawn if drawn.sum() >= ENOUGH_SAMPLED else slice(None)
    scales = class_scales(logits[used] + shift, truth[used], fit.own_logits)
    rule = Rule(fit.fitted, scales, *fit_detectors(features, labels, graph), shift)
    return rule, cross_validation(len(labels), (logits + shift).argmax(axis=1) == truth)


def cross_validation(labelled: int, right: np.ndarray) -> CrossValidation:
    accuracy = 100 * float(right.mean()) if len(right) else None
    return CrossValidation(labelled, len(right), accuracy, len(right) >= ENOUGH_TO_CALIBRATE)
