"""One large episode a step."""

import jax.numpy as jnp
from jaxtyping import Array

from ulda_jax._base import collectives
from ulda_jax._base.types import (
    AnyHead,
    Episode,
    Loss,
    Objective,
    PerDevice,
    TransductiveHead,
    Tree,
)
from ulda_jax.backbones.embedder import Embedder
from ulda_jax.objectives.common import axis_of, classification, embedded_views, same_source


def many_way(head: AnyHead, *, initial_scale: float = 10.0) -> Objective:
    """Merge the step's episodes, from all devices, into one with every image as a class.

    The batch is embedded once. Each view then takes a turn as the support for all the others. An
    image that two episodes drew is not set against itself. If classes are more than images, give
    `Learner.step` what they are as `sources`.

    Args:
        head: The classifier.
        initial_scale: Where the learned scale of the logits starts.

    Returns:
        An objective, with the metrics `accuracy` and `scale`.
    """

    def loss(params: Tree, embed: Embedder, episodes: Episode, key: Array) -> Loss:
        views = embedded_views(embed, episodes)
        axis_name, (local, turns) = axis_of(embed), views.shape[:2]
        gathered = collectives.gather(views, axis_name)
        logits = params["scale"] * jnp.stack(
            [
                head(
                    gathered[:, turn],
                    jnp.eye(len(gathered)),
                    jnp.delete(views, turn, axis=1).reshape(local * (turns - 1), -1),
                )
                for turn in range(turns)
            ]
        )
        classes = collectives.position(axis_name) * local + jnp.arange(local)
        logits = jnp.where(
            jnp.repeat(same_source(embed, episodes), turns - 1, axis=0), -jnp.inf, logits
        )
        labels = jnp.tile(jnp.repeat(classes, turns - 1), (turns, 1))
        total, accuracy = classification(logits, labels)
        return total, {"accuracy": accuracy, "scale": params["scale"]}

    return Objective(
        lambda key, feature_size: {"scale": jnp.float32(initial_scale)},
        # A transductive head must see the queries of all devices, as it would on one.
        loss if isinstance(head, TransductiveHead) else PerDevice(loss),
    )
