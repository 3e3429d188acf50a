"""The closed forms that put a frozen and a tuned end side by side."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ulda_jax._base.lengths import TINY
from ulda_jax._base.types import Tree
from ulda_jax.backbones.vit import TUNED
from ulda_jax.propagation.linear import Features
from ulda_jax.store.model import Model


def spread(features: Features) -> float:
    """The root mean square of their distances from their mean."""
    return float(np.sqrt(features.var(axis=0).sum() + TINY))


def damping(features: Features, views: np.ndarray) -> dict[str, np.ndarray]:
    """A `matrix` and an `offset` that shrink the directions in which an image's views differ.

    It whitens by the covariance of `views[views, images, features]` within images, plus its mean
    variance. No direction is lost, and `features` keep their mean and their spread.
    """
    within = (views - views.mean(axis=0)).reshape(-1, views.shape[2])
    variances, axes = np.linalg.eigh(within.T @ within)
    matrix = (axes / np.sqrt(1 + variances.clip(0) / (variances.mean() + TINY))) @ axes.T
    matrix *= spread(features) / spread(features @ matrix)
    centre = features.mean(axis=0)
    return {"matrix": matrix, "offset": centre - centre @ matrix}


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
