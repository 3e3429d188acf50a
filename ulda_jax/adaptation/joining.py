"""The closed forms that put a frozen and a tuned end side by side."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ulda_jax._base.errors import UldaError
from ulda_jax._base.lengths import TINY
from ulda_jax._base.types import Tree
from ulda_jax.backbones.vit import TUNED
from ulda_jax.propagation.linear import Features
from ulda_jax.store.model import Model

_FOR_SCALE = 128  # images


def _spread(features: Features) -> float:
    """The root mean square of their distances from their mean."""
    return float(np.sqrt(features.var(axis=0).sum() + TINY))


def damping(views: np.ndarray) -> np.ndarray:
    """A matrix that shrinks the directions in which an image's views differ.

    It whitens by the covariance of `views[views, images, features]` within images, plus its mean
    variance, so no direction is lost.
    """
    within = (views - views.mean(axis=0)).reshape(-1, views.shape[2])
    variances, axes = np.linalg.eigh(within.T @ within)
    return (axes / np.sqrt(1 + variances.clip(0) / (variances.mean() + TINY))) @ axes.T


def joined(
    model: Model, end: Tree, damping: np.ndarray, pixels: np.ndarray, record: Mapping[str, Any]
) -> Model:
    """The model with its features damped, and a tuned `end` beside them.

    On `pixels`, the damped features keep their mean and spread. The tuned ones get that spread,
    about 0.
    """
    zeros, one = np.zeros_like(damping[0]), np.ones((), np.float32)
    unchanged = {"matrix": np.diag(zeros + 1), "offset": zeros, "centre": zeros, "gain": one}
    both = with_tuned(model, end | unchanged, record).embed(pixels[:_FOR_SCALE])
    if not np.isfinite(both).all():
        raise UldaError("Tuning diverged. Lower the recipe's learning_rate.")
    frozen, tuned = np.split(both, 2, axis=1)
    matrix, mean = damping * (_spread(frozen) / _spread(frozen @ damping)), frozen.mean(axis=0)
    scaled = {
        "matrix": matrix,
        "offset": mean - mean @ matrix,
        "centre": tuned.mean(axis=0),
        "gain": np.array(_spread(frozen) / _spread(tuned), np.float32),
    }
    return with_tuned(model, end | scaled, record)


def with_tuned(model: Model, params: Tree, record: Mapping[str, Any]) -> Model:
    """The model with a second end. `params` are named without their prefix."""
    tuned = {TUNED + name: weights for name, weights in params.items()}
    return replace(
        model,
        backbone=model.backbone.clone(tuned=True),
        variables={"params": {**model.variables["params"], **tuned}},
        settings={**model.settings, "tuned": True},
        tuning=record,
    )


def tuned_params(model: Model) -> Tree:
    """What `with_tuned` was given."""
    params = model.variables["params"]
    return {name.removeprefix(TUNED): x for name, x in params.items() if name.startswith(TUNED)}
