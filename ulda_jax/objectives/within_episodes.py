"""ULDA's loss."""

import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import AnyHead, Episode, Objective, PerDevice, StatefulObjective, Tree
from ulda_jax.backbones.embedder import Embedder
from ulda_jax.objectives import rotation
from ulda_jax.objectives.common import axis_of, classification


def episodic(
    head: AnyHead,
    *,
    rotation_weight: float = 0.0,
    initial_scale: float = 1.0,
    pooled_channels: int = 0,
    frozen_after: int = 0,
) -> Objective | StatefulObjective:
    """ULDA's loss: classify each episode's queries by its support.

    Args:
        head: The classifier.
        rotation_weight: The paper's γ. Above 0, a linear classifier also tells how `augment.turn`
            turned each query.
        initial_scale: Where the learned scale of the logits starts.
        pooled_channels: The width of the backbone's last map, to make that classifier the larger
            one of the authors' release.
        frozen_after: After so many steps, that larger one has no dropout and fixed statistics, as
            in the release after its first epoch. 0 is never. Otherwise the objective has state.

    Returns:
        An objective, with the metrics `accuracy` and `scale`, and those of the rotations.
    """
    if frozen_after < 0 or (frozen_after and not pooled_channels):
        raise UldaError("frozen_after is a count of steps, for the release's rotation classifier.")
    turns = rotation.LINEAR
    if pooled_channels:
        turns = rotation.pooled(pooled_channels, frozen_after=frozen_after)

    def init(key: Array, feature_size: int) -> Tree:
        params = {"scale": jnp.float32(initial_scale)}
        return params | turns.init(key, feature_size) if rotation_weight else params

    def loss(
        params: Tree, state: Tree, embed: Embedder, episodes: Episode, key: Array
    ) -> tuple[Array, dict[str, Array], Tree]:
        support, query = embed(episodes.support), embed(episodes.query)
        logits = params["scale"] * jax.vmap(head)(support, episodes.targets, query)
        total, accuracy = classification(logits, episodes.labels)
        metrics = {"accuracy": accuracy, "scale": params["scale"]}
        if rotation_weight:
            logits, state = turns.logits(params, state, query, key, axis_of(embed))
            rotation_loss, rotation_accuracy = classification(logits, episodes.rotations)
            metrics |= {"rotation_loss": rotation_loss, "rotation_accuracy": rotation_accuracy}
            total += rotation_weight * rotation_loss
        return total, metrics, state

    if frozen_after:
        return StatefulObjective(
            lambda key, size, _: (init(key, size), turns.state), PerDevice(loss)
        )
    return Objective(init, PerDevice(lambda params, *rest: loss(params, None, *rest)[:2]))
