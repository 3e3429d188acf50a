"""How unlike a class an image must be to count as none of its own, from the labels alone.

An image's gap from a class is one minus its mean cosine with the class's examples. Unlike the
cosine with their mean direction, that does not drift with their number. Its log is taken to be
normal about a level for each class, and a class with few labels leans on the others' levels.
"""

import numpy as np

from ulda_jax._base.lengths import unit

_KNOWN_SHARE = 0.9  # of each class's images are to pass
_NORMAL_QUANTILE = 1.2816  # at that share
_ENOUGH = 5  # labels in classes that have two or more
_PRIOR_WEIGHT = 4  # how many observations an assumption is worth


def least_cosines(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each class, the cosine with its mean direction that an image must reach to be known."""
    points, counts = unit(features.astype(np.float64)), np.bincount(labels)
    means = np.eye(len(counts))[labels].T @ points / counts[:, None]
    lengths = np.maximum(np.linalg.norm(means, axis=1), 1e-6)
    dots = points @ means.T
    if counts[counts > 1].sum() < _ENOUGH:
        # As alike as an example typically is to the nearest class that is not its own.
        others = np.where(labels[:, None] == np.arange(len(counts)), -1.0, dots / lengths)
        return np.full(len(counts), np.median(others.max(axis=1)))
    held = counts[labels] > 1
    dots, own, n = dots[held], labels[held], counts[labels[held]]
    at = np.arange(len(own)), own
    dots[at] = (n * dots[at] - 1) / (n - 1)  # without the image itself
    logs = np.log(np.maximum(1 - dots, 1e-9))
    level, spread = _levels(logs[at], own, counts)
    # One example says nothing of its class's extent, so that reaches at least halfway to the rest.
    halfway = (np.median(logs, axis=0) - level) / 2
    spread = np.where(counts > 1, spread, np.maximum(spread, halfway / _NORMAL_QUANTILE))
    # Where classes overlap, another may take an image that its own turns away.
    scores = (logs - level) / spread
    rescued = np.quantile(scores[at], _KNOWN_SHARE) - np.quantile(scores.min(axis=1), _KNOWN_SHARE)
    return (1 - np.exp(level + (_NORMAL_QUANTILE - rescued) * spread)) / lengths


def _levels(logs: np.ndarray, own: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of the log gap of each class's next image."""
    averages, told = np.bincount(own, logs, len(counts)) / counts, counts > 1
    # The gaps of n examples share their pairs, so they scatter less than new images would.
    freedom = np.maximum(counts - 2, 0)
    scatter = np.bincount(own, (logs - averages[own]) ** 2, len(counts))
    scatter *= (counts - 1) / np.maximum(freedom, 1)
    apart = np.sum((averages[told] - averages[told].mean()) ** 2)
    within = (scatter.sum() + apart / told.sum() + 1e-6) / (freedom.sum() + 1)
    noise = 4 * within / counts  # the variance of a class's average
    excess = max(apart - (told.sum() - 1) * noise[told].mean(), 0)
    between = (excess + _PRIOR_WEIGHT * within) / (told.sum() - 1 + _PRIOR_WEIGHT)
    trust = told * between / (between + noise)
    common = trust @ averages / trust.sum()
    own_within = (scatter + 2 * _PRIOR_WEIGHT * within) / (freedom + 2 * _PRIOR_WEIGHT)
    unsure = (1 - trust) * between + (1 - trust) ** 2 * between / trust.sum()  # of the level
    variance = own_within * np.where(told, 1, 4) + unsure  # a lone example may itself be unusual
    return trust * averages + (1 - trust) * common, np.sqrt(variance)
