"""BECLR's training (Poulakakis-Daktylidis and Jamali-Rad, 2024). Its inference is `heads.opta`."""

import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import Episode, StatefulObjective, Tree
from ulda_jax.augment.masking import patch_mask
from ulda_jax.backbones.embedder import Embedder
from ulda_jax.objectives.bootstrap import check_momentum, followed, teacher_of, teacher_targets
from ulda_jax.objectives.common import same_source
from ulda_jax.objectives.memory import Memory
from ulda_jax.objectives.projection import collapse_metrics, pooled_views
from ulda_jax.objectives.siamese import Student, alignment, uniformity


def _masked(key: Array, episodes: Episode, share: float) -> Episode:
    def mask(key: Array, images: Array) -> Array:
        keys = jax.random.split(key, images.shape[:2])
        return jax.vmap(jax.vmap(patch_mask(share)))(keys, images)

    first, second = jax.random.split(key)
    return episodes._replace(
        support=mask(first, episodes.support), query=mask(second, episodes.query)
    )


def beclr(
    *,
    momentum: float = 0.99,
    mask: float = 0.15,
    neighbours: int = 3,
    memory: int = 8192,
    clusters: int = 100,
    warm_up: int = 500,
    uniformity_weight: float = 0.1,
    temperature: float = 2.0,
    width: int = 512,
    pooled_channels: int = 0,
) -> StatefulObjective:
    """BECLR: UniSiam with a momentum teacher, masked views, and positives from a memory.

    The memory holds the teacher's projections of recent images, in clusters that optimal transport
    keeps about equal. A view predicts the teacher's projections of the other views, and also their
    nearest rows in the memory, within the nearest cluster.

    Args:
        momentum: How much of the teacher each step keeps.
        mask: The share of patches that are hidden from the student.
        neighbours: How many rows of the memory join each target.
        memory: How many images it holds.
        clusters: How many clusters they are kept in.
        warm_up: Steps before neighbours are used. They also wait until the memory is full.
        uniformity_weight: As for `unisiam`.
        temperature: As for `unisiam`.
        width: As for `unisiam`.
        pooled_channels: As for `simclr`.

    Returns:
        An objective whose state is the teacher and the memory. It has `unisiam`'s metrics, and the
        mean number of `neighbours` that were used.
    """
    check_momentum(momentum)
    if not (1 <= clusters <= memory and 0 <= neighbours <= memory):
        raise UldaError(
            f"A memory of {memory} cannot give {clusters} clusters and {neighbours} neighbours."
        )
    student = Student.of_unisiam(width)

    def init(key: Array, feature_size: int, variables: Tree) -> tuple[Tree, Tree]:
        params = student.init(key, pooled_channels or feature_size)
        teacher, empty = teacher_of(params, variables), Memory.empty(memory, clusters, width)
        return params, {"teacher": teacher, "memory": empty, "steps": jnp.int32(0)}

    def loss(
        params: Tree, state: Tree, embed: Embedder, episodes: Episode, key: Array
    ) -> tuple[Array, dict[str, Array], Tree]:
        targets = teacher_targets(student, state["teacher"], embed, episodes, pooled_channels)
        targets = jax.lax.stop_gradient(targets)
        rows, started = targets.reshape(-1, width), state["steps"] >= warm_up
        sums, found = (started * x for x in state["memory"].neighbours(rows, neighbours))
        # The mean cosine with several targets is the product with their mean.
        enhanced = ((rows + sums) / (1 + found[:, None])).reshape(targets.shape)

        features = pooled_views(embed, _masked(key, episodes, mask), pooled_channels)
        projections, predictions = student(params, features)
        aligned = alignment(predictions, enhanced)
        uniform = uniformity(projections, same_source(embed, episodes), temperature)
        metrics = {"alignment": aligned, "uniformity": uniform, "neighbours": found.mean()}
        metrics |= collapse_metrics(features, projections)
        later = {"memory": state["memory"].added(targets[:, 0]), "steps": state["steps"] + 1}
        return uniformity_weight * uniform - aligned, metrics, state | later

    def after_update(state: Tree, params: Tree, variables: Tree) -> Tree:
        teacher = followed(state["teacher"], teacher_of(params, variables), momentum)
        return state | {"teacher": teacher}

    return StatefulObjective(init, loss, after_update)
