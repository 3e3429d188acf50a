"""MAML (Finn et al., 2017)."""

import jax
from jax import Array

from ulda_jax._base.types import Episode, Loss, Objective, PerDevice, Tree
from ulda_jax.backbones.embedder import Embedder
from ulda_jax.heads.finetuning import finetune
from ulda_jax.objectives.common import classification


def maml(steps: int = 5, rate: float = 0.1) -> Objective:
    """MAML: train the network to be a good start for `heads.finetune`.

    The loss is that of the queries after fine-tuning on the support, differentiated through those
    steps.

    Args:
        steps: Of fine-tuning.
        rate: Their learning rate.

    Returns:
        An objective, with the metric `accuracy`.
    """

    def loss(params: Tree, embed: Embedder, episodes: Episode, key: Array) -> Loss:
        head = finetune(embed.backbone, embed.variables, steps, rate)
        logits = jax.lax.map(lambda one: head(one.support, one.targets, one.query), episodes)
        embed(episodes.support)  # keeps running statistics, so the network also embeds as it is
        total, accuracy = classification(logits, episodes.labels)
        return total, {"accuracy": accuracy}

    return Objective(lambda key, feature_size: {}, PerDevice(loss))
