"""UniSiam (Lu et al., 2022), and the two terms that BECLR and distillation take from it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import Episode, Loss, Objective, Tree
from ulda_jax.backbones.embedder import Embedder
from ulda_jax.geometry.vectors import unit
from ulda_jax.objectives.common import same_source
from ulda_jax.objectives.contrastive import similarities
from ulda_jax.objectives.projection import MLP, apply, collapse_metrics, new_params, pooled_views


class Student(NamedTuple):
    """A projector, and a predictor after it."""

    projector: MLP
    predictor: MLP

    @classmethod
    def of_unisiam(cls, width: int) -> "Student":
        return cls(MLP((width,) * 3, normalise_output=True), MLP((max(width // 4, 1), width)))

    def init(self, key: Array, feature_size: int) -> Tree:
        first, second = jax.random.split(key)
        return {
            "projector": new_params(self.projector, first, feature_size),
            "predictor": new_params(self.predictor, second, self.projector.widths[-1]),
        }

    def __call__(self, params: Tree, features: Array) -> tuple[Array, Array]:
        projections = apply(self.projector, params["projector"], features)
        return projections, apply(self.predictor, params["predictor"], projections)


def alignment(predictions: Array, targets: Array) -> Array:
    """The mean product of each view's direction with the targets of its class's other views."""
    products = jnp.einsum("cvd,cwd->cvw", unit(predictions), jax.lax.stop_gradient(targets))
    return products.mean(where=~jnp.eye(products.shape[1], dtype=bool))


def uniformity(projections: Array, same_source: Array, temperature: float) -> Array:
    """The log of the mean of `exp(cosine / temperature)` over the negative pairs."""
    if temperature <= 0:
        raise UldaError(f"The temperature must be above 0, not {temperature}.")
    cosines, _, negative = similarities(projections, same_source)
    counted = negative | ~negative.any()  # a step may hold nothing but copies of one image
    return jax.nn.logsumexp(cosines / temperature, where=counted) - jnp.log(counted.sum())


def unisiam_loss(
    student: Student, params: Tree, features: Array, same: Array, weight: float, temperature: float
) -> Loss:
    projections, predictions = student(params, features)
    aligned = alignment(predictions, unit(projections))
    uniform = uniformity(projections, same, temperature)
    metrics = {"alignment": aligned, "uniformity": uniform}
    return weight * uniform - aligned, metrics | collapse_metrics(features, projections)


def unisiam(
    *,
    uniformity_weight: float = 0.1,
    temperature: float = 2.0,
    width: int = 512,
    pooled_channels: int = 0,
) -> Objective:
    """UniSiam: each view predicts the others' projections, and different images are kept apart.

    Args:
        uniformity_weight: The paper's λ, on the term that keeps images apart. 0 gives SimSiam.
        temperature: That term's τ.
        width: Of the projector's three layers. The predictor narrows to a quarter of it.
        pooled_channels: As for `simclr`.

    Returns:
        An objective, with the metrics `alignment`, `uniformity`, `collapse` and `rank`.
    """
    student = Student.of_unisiam(width)

    def loss(params: Tree, embed: Embedder, episodes: Episode, key: Array) -> Loss:
        features = pooled_views(embed, episodes, pooled_channels)
        same = same_source(embed, episodes)
        return unisiam_loss(student, params, features, same, uniformity_weight, temperature)

    return Objective(lambda key, size: student.init(key, pooled_channels or size), loss)
