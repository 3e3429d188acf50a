"""Letting labels say how much the tuned half of the features should count."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax._base.lengths import TINY
from ulda_jax.adaptation import joining
from ulda_jax.propagation.auto import Labels, class_folds
from ulda_jax.propagation.linear import Features, fit_linear, score
from ulda_jax.store.combined import AnyModel, together
from ulda_jax.store.model import Model

_SHARES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_PRIOR_STRENGTH = 20.0  # towards equal halves: 30 labels can move it only a little


def tuned_share(model: AnyModel, features: Features, labels: Labels) -> float:
    """Find the tuned half's share of the variance with which held-out labels are predicted best.

    Args:
        model: From `adapt`.
        features: The labelled images', by that model.
        labels: Their classes. Only those with two or more examples can be held out.

    Returns:
        A share from 0.1 to 0.9, for `reweigh`. It is 0.5 until the labels show otherwise.
    """
    labels = np.unique(labels, return_inverse=True)[1]
    counts, folds = np.bincount(labels), class_folds(labels)
    if np.count_nonzero(counts > 1) < 2:
        return 0.5
    targets, rows = np.eye(len(counts), dtype=np.float32)[labels], np.concatenate(folds)
    weights = 1 / counts[labels[rows]]  # each class counts the same
    weights /= weights.sum()

    def error(share: float) -> float:
        x = reweigh(model, share)[1](np.asarray(features, np.float32))
        logits = [
            score(fit_linear(np.delete(x, fold, axis=0), np.delete(targets, fold, axis=0)), x[fold])
            for fold in folds
        ]
        return weights @ np.square(np.concatenate(logits) - targets[rows]).sum(axis=1)

    evidence, errors = 1 / np.square(weights).sum(), np.array(list(map(error, _SHARES)))
    costs = evidence * np.log(errors + TINY) + _PRIOR_STRENGTH * (_SHARES - 0.5) ** 2
    return float(_SHARES[costs.argmin()])


def reweigh(model: AnyModel, share: float) -> tuple[AnyModel, Callable[[Features], Features]]:
    """Give the tuned half another share of the variance, without embedding anything again.

    Args:
        model: From `adapt`, which gives it 0.5.
        share: Between 0 and 1.

    Returns:
        The new model, and a function from any rows of `model`'s features to those of the new one.
    """
    parts: list[Any] = list(model.parts)
    tuned = [n for n, part in enumerate(parts) if isinstance(part, Model) and part.tuning]
    if not tuned or not 0 < share < 1:
        raise UldaError("Only a model from adapt can be reweighed, by a share between 0 and 1.")
    number = tuned[0]
    params, record = joining.tuned_params(parts[number]), parts[number].tuning
    old = record["tuned_share"]
    if share == old:
        return model, lambda features: features
    factor = np.float32(np.sqrt(share / (1 - share) * (1 - old) / old))
    params["gain"] = np.asarray(params["gain"] * factor)
    parts[number] = joining.with_tuned(parts[number], params, {**record, "tuned_share": share})
    scales = np.repeat(np.array([1, factor], np.float32), len(params["centre"]))

    def convert(features: Features) -> Features:
        pieces = np.split(
            features, np.cumsum([x.feature_size for x in model.parts[:-1]], dtype=int), 1
        )
        pieces[number] = pieces[number] * scales
        return model.join(pieces)

    return together(parts), convert
