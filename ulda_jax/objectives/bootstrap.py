"""BYOL (Grill et al., 2020), and the momentum teacher that it brought."""

import jax
import optax
from jax import Array

from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import Episode, StatefulObjective, Tree
from ulda_jax.backbones.embedder import Embedder
from ulda_jax.geometry.vectors import unit
from ulda_jax.objectives.projection import MLP, apply, collapse_metrics, pooled_views
from ulda_jax.objectives.siamese import Student, alignment


def check_momentum(momentum: float) -> None:
    if not 0 <= momentum <= 1:
        raise UldaError(f"A teacher's momentum is from 0 to 1, not {momentum}.")


def followed(teacher: Tree, student: Tree, momentum: float) -> Tree:
    """The teacher's parameters, moved towards the student's."""
    return optax.incremental_update(student, teacher, 1 - momentum)


def followed_by(embed: Embedder, teacher: Tree) -> Embedder:
    """The backbone with the teacher's parameters. It normalises by its own batch, as in BYOL."""
    return embed.using(jax.lax.stop_gradient({**embed.variables, "params": teacher}))


def teacher_of(params: Tree, variables: Tree) -> Tree:
    """What a momentum teacher keeps a moving average of."""
    return {"backbone": variables["params"], "projector": params["projector"]}


def teacher_targets(
    student: Student, teacher: Tree, embed: Embedder, episodes: Episode, channels: int
) -> Array:
    features = pooled_views(followed_by(embed, teacher["backbone"]), episodes, channels)
    return unit(apply(student.projector, teacher["projector"], features))


def byol(
    *, momentum: float = 0.99, hidden: int = 512, width: int = 128, pooled_channels: int = 0
) -> StatefulObjective:
    """BYOL: each view predicts what a moving average of the network makes of the other views.

    The loss is the mean squared distance between the two directions. There are no negatives.

    Args:
        momentum: How much of the teacher each step keeps. It stays constant, where the paper's
            rises from 0.996 to 1, so that a run can be given more epochs.
        hidden: The width of the hidden layer, in both projector and predictor.
        width: That of their outputs.
        pooled_channels: As for `simclr`.

    Returns:
        An objective whose state is the teacher, with the metrics `collapse` and `rank`.
    """
    check_momentum(momentum)
    student = Student(MLP((hidden, width)), MLP((hidden, width)))

    def init(key: Array, feature_size: int, variables: Tree) -> tuple[Tree, Tree]:
        params = student.init(key, pooled_channels or feature_size)
        return params, teacher_of(params, variables)

    def loss(
        params: Tree, teacher: Tree, embed: Embedder, episodes: Episode, key: Array
    ) -> tuple[Array, dict[str, Array], Tree]:
        targets = teacher_targets(student, teacher, embed, episodes, pooled_channels)
        features = pooled_views(embed, episodes, pooled_channels)
        projections, predictions = student(params, features)
        total = 2 - 2 * alignment(predictions, targets)
        return total, collapse_metrics(features, projections), teacher

    def after_update(teacher: Tree, params: Tree, variables: Tree) -> Tree:
        return followed(teacher, teacher_of(params, variables), momentum)

    return StatefulObjective(init, loss, after_update)
