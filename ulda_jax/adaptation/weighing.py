"""Letting labels say how much the tuned half of the features should count."""

import numpy as np

from ulda_jax._base.lengths import TINY
from ulda_jax.propagation.auto import Labels, class_folds
from ulda_jax.propagation.linear import Features, Scales, fit_linear, score
from ulda_jax.store.combined import AnyModel
from ulda_jax.store.model import Model

EQUAL = 0.5
_SHARES = np.array([0.1, 0.3, EQUAL, 0.7, 0.9])
_PRIOR_STRENGTH = 20.0  # towards equal halves: 30 labels can move it only a little
_MOST_LABELS = 600


def tuned_share(model: AnyModel, features: Features, labels: Labels) -> float:
    """Find the tuned half's share of the variance with which held-out labels are predicted best.

    Args:
        model: From `adapt`.
        features: The labelled images', by that model.
        labels: Their classes. Only those with two or more examples can be held out.

    Returns:
        A share from 0.1 to 0.9, for `half_scales`. It is 0.5 until the labels show otherwise.
    """
    some = np.argsort(labels, kind="stable")[:: len(labels) // _MOST_LABELS + 1]
    features, labels = features[some], np.unique(labels[some], return_inverse=True)[1]
    counts = np.bincount(labels)
    if not is_tuned(model) or np.count_nonzero(counts > 1) < 2:
        return EQUAL
    folds = class_folds(labels)
    targets, rows = np.eye(len(counts), dtype=np.float32)[labels], np.concatenate(folds)
    weights = 1 / counts[labels[rows]]  # each class counts the same
    weights /= weights.sum()

    def held_out(fold: Labels, scales: Scales) -> np.ndarray:
        rest = np.delete(features, fold, axis=0), np.delete(targets, fold, axis=0)
        return score(fit_linear(*rest, scales=scales), features[fold])

    def error(share: float) -> float:
        logits = np.concatenate([held_out(fold, half_scales(model, share)) for fold in folds])
        return weights @ np.square(logits - targets[rows]).sum(axis=1)

    evidence, errors = 1 / np.square(weights).sum(), np.array(list(map(error, _SHARES)))
    costs = evidence * np.log(errors + TINY) + _PRIOR_STRENGTH * (_SHARES - EQUAL) ** 2
    return float(_SHARES[costs.argmin()])


def half_scales(model: AnyModel, share: float) -> np.ndarray:
    """Give the tuned half of a model's features another share of their variance.

    Args:
        model: From `adapt`, which gives it 0.5.
        share: Between 0 and 1.

    Returns:
        A factor for each feature, as `propagation.neighbour_graph` takes them.
    """
    halves = np.sqrt(2 * np.array([1 - share, share], np.float32))
    scales = (
        halves.repeat(part.feature_size // 2) if is_tuned(part) else np.ones(part.feature_size)
        for part in model.parts
    )
    return np.concatenate(list(scales), dtype=np.float32)


def is_tuned(model: AnyModel) -> bool:
    return any(isinstance(part, Model) and part.tuning for part in model.parts)
