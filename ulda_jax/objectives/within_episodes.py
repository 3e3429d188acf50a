"""ULDA's loss."""

import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax._base.types import AnyHead, Episode, Loss, Objective, PerDevice, Tree
from ulda_jax.backbones.embedder import Embedder
from ulda_jax.objectives import rotation
from ulda_jax.objectives.common import axis_of, classification


def episodic(
    head: AnyHead,
    *,
    rotation_weight: float = 0.0,
    initial_scale: float = 1.0,
    pooled_channels: int = 0,
) -> Objective:
    """ULDA's loss: classify each episode's queries by its support.

    Args:
        head: The classifier.
        rotation_weight: The paper's γ. Above 0, a linear classifier also tells how `augment.turn`
            turned each query.
        initial_scale: Where the learned scale of the logits starts.
        pooled_channels: The width of the backbone's last map, to make that classifier the larger
            one of the authors' release.

    Returns:
        An objective, with the metrics `accuracy` and `scale`, and those of the rotations.
    """
    turns = rotation.pooled(pooled_channels) if pooled_channels else rotation.LINEAR

    def init(key: Array, feature_size: int) -> Tree:
        params = {"scale": jnp.float32(initial_scale)}
        return params | turns.init(key, feature_size) if rotation_weight else params

    def loss(params: Tree, embed: Embedder, episodes: Episode, key: Array) -> Loss:
        support, query = embed(episodes.support), embed(episodes.query)
        logits = params["scale"] * jax.vmap(head)(support, episodes.targets, query)
        total, accuracy = classification(logits, episodes.labels)
        metrics = {"accuracy": accuracy, "scale": params["scale"]}
        if rotation_weight:
            logits = turns.logits(params, query, key, axis_of(embed))
            rotation_loss, rotation_accuracy = classification(logits, episodes.rotations)
            metrics |= {"rotation_loss": rotation_loss, "rotation_accuracy": rotation_accuracy}
            total += rotation_weight * rotation_loss
        return total, metrics

    return Objective(init, PerDevice(loss))
