"""Weighted sums of proportions: class shares, and balanced accuracy.

Prediction-powered inference corrects a predicted share by a random sample's errors. Its usual
normal interval fails when the sample holds few errors, as for any rare class. Here the predictions
sort the images into strata of known size, the sample gives the class's rate in each, and the
interval inverts the score test, which takes the variance at the share that is being tested.
"""

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from ulda_jax._base.errors import UldaError
from ulda_jax.inference.proportions import Estimate, Z

ByStratum = Float[np.ndarray, "figures strata"]

CUTS = (0.1, 0.5, 0.9)  # of the predicted probability, between strata


def shares(predicted: ArrayLike, rows: ArrayLike, answers: ArrayLike) -> list[Estimate]:
    """Estimate each class's or tag's share of all the images, from predictions and a sample.

    The intervals hold however poor the predictions are. Good ones make them narrower.

    Args:
        predicted: `[images, classes]`: probabilities, or ones and zeros, made without the sample's
            answers. A class that only the sample shows has a column of zeros.
        rows: Which of the images were drawn, evenly at random and none twice.
        answers: `[rows, classes]`: 1, 0, or NaN where the answer is missing.

    Returns:
        For each class, fractions. With no rows, the predicted share in an interval from 0 to 1.

    >>> truth = np.arange(1000) % 10 == 0
    >>> rows = np.random.default_rng(0).permutation(1000)[:200]
    >>> [round(x, 2) for x in shares(truth[:, None], rows, truth[rows, None])[0]]
    [0.1, 0.08, 0.12]
    """
    predicted, rows = np.asarray(predicted), np.asarray(rows, int)
    answers = np.asarray(answers, float)
    if predicted.ndim != 2 or not len(predicted) or answers.shape != predicted[rows].shape:
        raise UldaError("Give predictions as [images, classes], and answers as [rows, classes].")
    if len(np.unique(rows)) < len(rows):
        raise UldaError("A sample holds no image twice.")
    strata = np.digitize(predicted, CUTS, right=True)

    def totals(values: ArrayLike, among: np.ndarray | slice = rows) -> ByStratum:
        sums = [np.sum(values * (strata[among] == s), axis=0) for s in range(len(CUTS) + 1)]
        return np.stack(sums, axis=1).astype(float)

    sizes, drawn = totals(1, slice(None)), totals(1)
    yes, no = totals(answers == 1), totals(answers == 0)
    weights = sizes / len(predicted)
    guessed = totals(predicted, slice(None)) / sizes.clip(1)
    values = (weights * np.where(yes + no > 0, yes / (yes + no).clip(1), guessed)).sum(axis=1)
    if (answers.sum(axis=1)[~np.isnan(answers).any(axis=1)] == 1).all() and _is_classes(predicted):
        values /= values.sum()
    unseen = (sizes - drawn) / (sizes - 1).clip(1)  # the correction for a finite population

    def least(count: ByStratum) -> np.ndarray:
        return np.maximum(
            lower_bound(weights, count, drawn, unseen), count.sum(axis=1) / len(predicted)
        )

    return _estimates(values, least(yes), 1 - least(no))


def _is_classes(predicted: np.ndarray) -> bool:
    return np.allclose(predicted.sum(axis=1), 1, atol=1e-3)


def balanced_accuracy(right: ArrayLike, classes: ArrayLike) -> Estimate:
    """Estimate the mean of the classes' recalls, in which a rare class counts as much as any.

    Args:
        right: For each image, whether it was predicted rightly. Images are independent.
        classes: Each image's true class.

    Returns:
        Fractions.

    >>> balanced_accuracy([1, 1, 1, 0], ["a", "a", "a", "b"]).value
    0.5
    """
    members = np.unique(classes, return_inverse=True)[1]
    drawn, hits = np.bincount(members)[None], np.bincount(members, np.asarray(right, float))[None]
    weights = np.full(drawn.shape, 1 / drawn.size)
    low, missed = (
        lower_bound(weights, x, drawn, np.ones(drawn.shape)) for x in (hits, drawn - hits)
    )
    return _estimates((hits / drawn).mean(axis=1), low, 1 - missed)[0]


def _estimates(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> list[Estimate]:
    table = np.stack([values, np.minimum(low, values), np.maximum(high, values)], axis=1)
    return [Estimate(*row) for row in table.clip(0, 1).tolist()]


def lower_bound(
    weights: ByStratum, count: ByStratum, drawn: ByStratum, unseen: ByStratum
) -> np.ndarray:
    """The least weighted sum of rates that the score test allows. One stratum gives Wilson's.

    The likeliest rates with a given sum lie on a path with one parameter, a Lagrange multiplier.
    A stratum from which nothing was drawn counts as 0.
    """
    seen, step = count / drawn.clip(1), weights / drawn.clip(1) * (drawn > 0)
    continuity = (step * drawn * (unseen > 0)).sum(axis=1) / drawn.sum(axis=1).clip(1) / 2
    low, high = np.full(len(weights), -10.0), np.full(len(weights), 30.0)
    for _ in range(32):
        middle = (low + high) / 2
        pull = np.exp(middle)[:, None] * step * unseen
        rates = 2 * seen / (1 + pull + np.sqrt(((1 + pull) ** 2 - 4 * pull * seen).clip(0)))
        variance = (weights * step * unseen * rates * (1 - rates)).sum(axis=1).clip(0)
        rejected = (weights * (seen - rates)).sum(axis=1) - continuity > Z * np.sqrt(variance)
        low, high = np.where(rejected, low, middle), np.where(rejected, middle, high)
    return (weights * rates).sum(axis=1)
