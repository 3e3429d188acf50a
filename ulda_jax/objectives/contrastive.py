"""SimCLR (Chen et al., 2020)."""

import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import Episode, Loss, Objective, Tree
from ulda_jax.backbones.embedder import Embedder
from ulda_jax.geometry.vectors import unit
from ulda_jax.objectives.common import same_source
from ulda_jax.objectives.projection import MLP, apply, collapse_metrics, new_params, pooled_views

_NEVER = -1e9  # finite, so that a view with no negatives has a gradient


def similarities(projections: Array, same_source: Array) -> tuple[Array, Array, Array]:
    """The cosines of all pairs of views, which pairs are positive, and which are negative."""
    classes, views, width = projections.shape
    rows, owner = unit(projections.reshape(-1, width)), jnp.arange(classes).repeat(views)
    together = owner[:, None] == owner
    related = together | same_source.repeat(views, axis=0).repeat(views, axis=1)
    return rows @ rows.T, together & ~jnp.eye(len(rows), dtype=bool), ~related


def nt_xent(projections: Array, same_source: Array, temperature: float) -> tuple[Array, Array]:
    """The loss, and the per cent of positives that are nearer than every negative."""
    cosines, positive, negative = similarities(projections, same_source)
    logits = cosines / temperature
    negative_logits = jnp.where(negative, logits, _NEVER)
    losses = jax.nn.softplus(jax.nn.logsumexp(negative_logits, axis=1, keepdims=True) - logits)
    wins = logits > negative_logits.max(axis=1, keepdims=True)
    return losses.mean(where=positive), 100 * wins.mean(where=positive)


def simclr(
    *, temperature: float = 0.1, hidden: int = 512, width: int = 128, pooled_channels: int = 0
) -> Objective:
    """SimCLR: each view must pick another view of its image from among the whole step's.

    With more than two views, each positive in turn is set against all the negatives.

    Args:
        temperature: What the cosines are divided by.
        hidden: The width of the projector's hidden layer.
        width: That of its output.
        pooled_channels: If the features are a flattened map, its channels. The projector then takes
            the mean over places, and so fits views of any size.

    Returns:
        An objective, with the metrics `accuracy`, `collapse` and `rank`.
    """
    if temperature <= 0:
        raise UldaError(f"The temperature must be above 0, not {temperature}.")
    projector = MLP((hidden, width))

    def init(key: Array, feature_size: int) -> Tree:
        return {"projector": new_params(projector, key, pooled_channels or feature_size)}

    def loss(params: Tree, embed: Embedder, episodes: Episode, key: Array) -> Loss:
        features = pooled_views(embed, episodes, pooled_channels)
        projections = apply(projector, params["projector"], features)
        total, accuracy = nt_xent(projections, same_source(embed, episodes), temperature)
        return total, {"accuracy": accuracy, **collapse_metrics(features, projections)}

    return Objective(init, loss)
