"""A linear classifier for each tag, from the images on which that tag was answered."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ulda_jax._base.lengths import unit
from ulda_jax.propagation import Linear, score

_PENALTIES = np.array([0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0])  # of an image's squared length
_USUAL_SLOPE, _SLOPE_PRECISION = 4.0, 0.25  # of the logit, against a regression on 0 and 1


class TagFit(NamedTuple):
    linear: Linear  # its scores are calibrated logits
    held_out: np.ndarray  # [images, tags]: logits from a fit without that answer, or NaN


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def usable(marks: np.ndarray) -> np.ndarray:
    """Which tags have both a yes and a no."""
    return (marks == 1).any(axis=0) & (marks == 0).any(axis=0)


def predict(features: np.ndarray, marks: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The queries' probabilities. A tag that cannot be fitted goes by its only answer."""
    chances = np.tile((marks == 1).any(axis=0), (len(queries), 1)).astype(np.float32)
    if (fitted := usable(marks)).any():
        chances[:, fitted] = sigmoid(score(fit_tags(features, marks[:, fitted]).linear, queries))
    return chances


def fit_tags(features: np.ndarray, marks: np.ndarray) -> TagFit:
    """Ridge regressions, with the one scaling and penalty that predict held-out answers best.

    `marks[images, tags]` holds 1, 0 or NaN, and each tag has a 1 and a 0.
    """
    points = unit(features.astype(np.float64))
    centre, variance = points.mean(axis=0), points.var(axis=0)
    # The features that vary most are the telling ones in some networks, and not in others.
    stretches = ((variance + 0.1 * variance.mean() + 1e-12) ** -power for power in (0.0, 0.5))
    fits = (fit for stretch in stretches for fit in _fits(points - centre, stretch, marks))
    (weights, biases), held_out = min(fits, key=lambda fit: np.nansum((fit.held_out - marks) ** 2))
    slopes, shifts = np.transpose(
        [_platt(held_out[rows, t], marks[rows, t]) for t, rows in enumerate(~np.isnan(marks.T))]
    )
    bias = (biases - centre @ weights) * slopes + shifts
    linear = Linear((weights * slopes).astype(np.float32), bias.astype(np.float32))
    return TagFit(linear, held_out * slopes + shifts)


def _fits(points: np.ndarray, stretch: np.ndarray, marks: np.ndarray) -> Iterator[TagFit]:
    """For each penalty, the regression on the stretched points, not yet calibrated."""
    weights = np.zeros((len(_PENALTIES), points.shape[1], marks.shape[1]))
    biases = np.zeros((len(_PENALTIES), marks.shape[1]))
    held_out = np.full((len(_PENALTIES), *marks.shape), np.nan)
    patterns, pattern_of = np.unique(~np.isnan(marks), axis=1, return_inverse=True)
    for number, rows in enumerate(patterns.T):  # tags answered on the same images share the work
        tags = pattern_of == number
        found = ridges(points[rows] * stretch, marks[rows][:, tags])
        weights[:, :, tags], biases[:, tags] = found[:2]
        held_out[:, rows[:, None] & tags] = found[2].reshape(len(_PENALTIES), -1)
    return map(TagFit, map(Linear, stretch[:, None] * weights, biases), held_out)


def ridges(points: np.ndarray, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each penalty: the weights, the biases, and the closed-form leave-one-out predictions."""
    centre, share = points.mean(axis=0), answers.mean(axis=0)
    points, answers = points - centre, answers - share
    wide = len(points) <= points.shape[1]
    strengths, axes = np.linalg.eigh(points @ points.T if wide else points.T @ points)
    kept = strengths > 1e-9 * max(strengths.max(), 1e-9)
    strengths = strengths[kept]
    basis = axes[:, kept] if wide else points @ axes[:, kept] / np.sqrt(strengths)
    penalties = _PENALTIES[:, None] * strengths.sum() / len(points)
    shrinking = strengths / (strengths + penalties)
    along = shrinking[:, :, None] * (basis.T @ answers)
    weights = (points.T @ basis / strengths) @ along
    leverage = shrinking @ (basis**2).T + 1 / len(points)
    residuals = (answers - basis @ along) / (1 - leverage)[:, :, None]
    return weights, share - centre @ weights, answers + share - residuals


def _platt(scores: np.ndarray, answers: np.ndarray) -> tuple[float, float]:
    """The slope and shift from scores to logits. Few answers leave the slope near the usual."""
    yes, no = answers.sum(), (1 - answers).sum()
    targets = np.where(answers > 0, (yes + 1) / (yes + 2), 1 / (no + 2))
    inputs = np.stack([scores - scores.mean(), np.ones_like(scores)], axis=1)
    precision, usual = np.diag([_SLOPE_PRECISION, 0.0]), np.array([_USUAL_SLOPE, 0.0])
    # A fixed bound on the curvature makes every step a descent.
    step = np.linalg.inv(inputs.T @ inputs / 4 + precision)
    line = usual
    for _ in range(200):
        slope = inputs.T @ (sigmoid(inputs @ line) - targets) + precision @ (line - usual)
        line = line - step @ slope
        line[0] = max(line[0], 0.5)  # the ranking of images is never turned round
    return line[0], line[1] - line[0] * scores.mean()
