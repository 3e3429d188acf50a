"""Distillation without labels, as in UniSiam (Lu et al., 2022)."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import Episode, StatefulObjective, Tree
from ulda_jax.backbones.base import infer, on_axis
from ulda_jax.backbones.embedder import Embedder
from ulda_jax.geometry.vectors import dot, unit
from ulda_jax.objectives.bootstrap import check_momentum, followed, followed_by
from ulda_jax.objectives.common import same_source
from ulda_jax.objectives.projection import MLP, apply, new_params, pooled_views
from ulda_jax.objectives.siamese import Student, unisiam_loss


class Teacher(NamedTuple):
    """A trained network of any architecture, for `distil` to learn from.

    Attributes:
        backbone: The network.
        variables: Its variables, which never change.
        image_shape: The (H, W, C) that it sees. Views of another size are resized for it.
        pooled_channels: If its features are a flattened map, its channels, to average over places.
    """

    backbone: nn.Module
    variables: Tree
    image_shape: tuple[int, int, int]
    pooled_channels: int = 0


def _feature_size(teacher: Teacher) -> int:
    backbone, image = on_axis(teacher.backbone, None), jnp.zeros((1, *teacher.image_shape))
    features = jax.eval_shape(
        lambda variables: infer(backbone, variables, image), teacher.variables
    )
    return teacher.pooled_channels or features.shape[1]


def _features(teacher: Teacher, variables: Tree, embed: Embedder, episodes: Episode) -> Array:
    frozen = embed.using(variables, backbone=teacher.backbone, train=False)

    def resized(images: Array) -> Array:
        return frozen(jax.image.resize(images, (*images.shape[:2], *teacher.image_shape), "linear"))

    return pooled_views(resized, episodes, teacher.pooled_channels)


def distil(
    teacher: Teacher | None = None,
    *,
    weight: float = 0.5,
    momentum: float = 0.99,
    uniformity_weight: float = 0.1,
    temperature: float = 2.0,
    width: int = 512,
    pooled_channels: int = 0,
) -> StatefulObjective:
    """Distillation: beside UniSiam's loss, each view predicts a teacher's features of that view.

    The teacher's features are centred over the step, since after a ReLU they all point much the
    same way.

    Args:
        teacher: A trained network. With none, a moving average of the student teaches it.
        weight: The share of the loss that is the teacher's. The rest is UniSiam's.
        momentum: Of that moving average, if there is no teacher.
        uniformity_weight: As for `unisiam`.
        temperature: As for `unisiam`.
        width: As for `unisiam`, and of the layers that predict the teacher's features.
        pooled_channels: As for `simclr`.

    Returns:
        An objective whose state is the teacher's variables. It has `unisiam`'s metrics, and
        `agreement`, the mean cosine with the teacher.
    """
    check_momentum(momentum)
    if not 0 <= weight <= 1:
        raise UldaError(f"The teacher's weight is from 0 to 1, not {weight}.")
    student = Student.of_unisiam(width)

    def imitator(feature_size: int) -> MLP:
        return MLP((width, width, feature_size))

    def init(key: Array, feature_size: int, variables: Tree) -> tuple[Tree, Tree]:
        size, (first, second) = pooled_channels or feature_size, jax.random.split(key)
        network = imitator(_feature_size(teacher) if teacher else size)
        params = student.init(first, size) | {"imitator": new_params(network, second, size)}
        return params, teacher.variables if teacher else variables["params"]

    def loss(
        params: Tree, state: Tree, embed: Embedder, episodes: Episode, key: Array
    ) -> tuple[Array, dict[str, Array], Tree]:
        if teacher:
            targets = _features(teacher, state, embed, episodes)
        else:
            targets = pooled_views(followed_by(embed, state), episodes, pooled_channels)
        targets = jax.lax.stop_gradient(unit(targets - targets.mean(axis=(0, 1))))
        features = pooled_views(embed, episodes, pooled_channels)
        same = same_source(embed, episodes)
        own, metrics = unisiam_loss(student, params, features, same, uniformity_weight, temperature)
        guesses = apply(imitator(targets.shape[-1]), params["imitator"], features)
        agreement = dot(unit(guesses), targets).mean()
        return (1 - weight) * own - weight * agreement, metrics | {"agreement": agreement}, state

    def after_update(state: Tree, params: Tree, variables: Tree) -> Tree:
        return state if teacher else followed(state, variables["params"], momentum)

    return StatefulObjective(init, loss, after_update)
