"""DeepCluster's loss (Caron et al., 2018)."""

import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import Episode, PerDevice, StatefulObjective, Tree
from ulda_jax.backbones.embedder import Embedder
from ulda_jax.objectives.common import classification


def deepcluster(clusters: int = 500, gain: float = 20.0) -> StatefulObjective:
    """DeepCluster: a linear classifier learns to tell every view's cluster.

    Support and query are treated alike. `embed.sources` must come from `episodes.reclustered`. A
    new clustering numbers its clusters anew, so the classifier then starts again from zero.

    Args:
        clusters: As many as the sampler's.
        gain: The classifier's weights are its parameters times this, since it has only an epoch in
            which to learn.

    Returns:
        An objective that keeps state, with the metric `accuracy`.
    """

    def init(key: Array, feature_size: int, variables: Tree) -> tuple[Tree, Tree]:
        params = {"kernel": jnp.zeros((feature_size, clusters)), "bias": jnp.zeros(clusters)}
        return params, {"clustering": jnp.int32(0), "origin": params, "latest": params}

    def loss(
        params: Tree, state: Tree, embed: Embedder, episodes: Episode, key: Array
    ) -> tuple[Array, dict[str, Array], Tree]:
        if embed.sources is None:
            raise UldaError("DeepCluster needs its sampler's sources. Give them to Learner.step.")
        sources = embed.sources[..., 0]
        clustering = embed.gather(sources).max() // clusters
        # Only the optimiser may set parameters, so the classifier is how far they have moved.
        origin = jax.tree.map(
            lambda now, then: jnp.where(clustering == state["clustering"], then, now),
            state["latest"],
            state["origin"],
        )
        classifier = jax.tree.map(lambda now, then: gain * (now - then), params, origin)
        sets = [
            x.reshape(*sources.shape, -1, *x.shape[2:]) for x in (episodes.support, episodes.query)
        ]
        logits = embed(jnp.concatenate(sets, axis=2)) @ classifier["kernel"] + classifier["bias"]
        labels = jnp.broadcast_to(sources[..., None] % clusters, logits.shape[:-1])
        total, accuracy = classification(logits, labels)
        return total, {"accuracy": accuracy}, state | {"clustering": clustering, "origin": origin}

    # The parameters in `loss` count as varying from device to device, which state must not.
    return StatefulObjective(
        init, PerDevice(loss), lambda state, params, _: state | {"latest": params}
    )
