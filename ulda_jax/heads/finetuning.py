"""Fine-tuning a whole network on a support set: the inner loop of MAML."""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike
from jaxtyping import Array, Shaped

from ulda_jax._base.types import Head, Logits, Targets, Tree
from ulda_jax.augment.pipeline import to_unit_range
from ulda_jax.backbones.base import infer, infer_training, on_axis
from ulda_jax.backbones.inner_loop import INNER_LOOP, rates_of_step, with_norms_of_step
from ulda_jax.backbones.statistics import with_statistics_of
from ulda_jax.geometry.vectors import matmul


def _scaled(images: Array) -> Array:
    return to_unit_range(images) if images.dtype == jnp.uint8 else images


@dataclass(frozen=True)
class Descent:
    """The steps on one support set. Their `weights` are the network's and the classifier's."""

    backbone: nn.Module
    variables: Tree
    images: Array
    targets: Array
    rate: float

    def start(self) -> Tree:
        params = self.variables.get("params", {})
        if INNER_LOOP in params:
            params = {name: tree for name, tree in params.items() if name != INNER_LOOP}
        shape = (jax.eval_shape(self._embed, params, 0).shape[1], self.targets.shape[1])
        return params, jnp.zeros_like(self.images, jnp.float32, shape)

    def step(self, weights: Tree, number: ArrayLike, second_order: bool = True) -> Tree:
        def loss(weights: Tree) -> Array:
            logits = matmul(self._embed(weights[0], number), weights[1])
            return optax.softmax_cross_entropy(logits, self.targets).sum() / self.targets.sum()

        gradients = jax.grad(loss)(weights)
        gradients = gradients if second_order else jax.lax.stop_gradient(gradients)
        rates = rates_of_step(weights[0], self._learned, number, self.rate)
        return jax.tree.map(lambda w, rate, g: w - rate * g, weights, rates, gradients)

    def fitted(self, weights: Tree, number: ArrayLike) -> Tree:
        """What `classify` takes, from the weights that step `number` gave."""
        variables = self._variables(weights[0], number)
        return with_statistics_of(self.backbone, variables, self.images), weights[1]

    @property
    def _learned(self) -> Tree:
        return self.variables.get("params", {}).get(INNER_LOOP, {})

    def _variables(self, params: Tree, number: ArrayLike) -> Tree:
        return {**self.variables, "params": with_norms_of_step(params, self._learned, number)}

    def _embed(self, params: Tree, number: ArrayLike) -> Array:
        variables = self._variables(params, number)
        return infer_training(self.backbone, variables, self.images, jax.random.key(0))[0]


def classify(backbone: nn.Module, fitted: Tree, images: Array) -> Array:
    adapted, classifier = fitted
    return matmul(infer(backbone, adapted, images), classifier)


def finetune(backbone: nn.Module, variables: Tree, steps: int = 10, rate: float = 0.1) -> Head:
    """Classify by fine-tuning the whole backbone on the support, as MAML does.

    A linear classifier starts at zero, which lets one network serve any number of ways. Queries
    take the support's batch statistics, so none depends on the others, but padding counts in those
    statistics. It is differentiable to second order.

    Args:
        backbone: The network. One made by `backbones.adaptable` adds what it has learned to `rate`,
            layer by layer.
        variables: Where it starts from.
        steps: Of gradient descent.
        rate: Their learning rate.

    Returns:
        A `Head` that takes images, uint8 or scaled to ±1, in place of features.
    """
    backbone = on_axis(backbone, None)  # an episode keeps its statistics to itself

    def fit(images: Shaped[Array, "support height width channels"], targets: Targets) -> Tree:
        descent = Descent(backbone, variables, _scaled(images), targets, rate)
        weights = jax.lax.fori_loop(0, steps, lambda i, w: descent.step(w, i), descent.start())
        return descent.fitted(weights, steps - 1)

    def score(fitted: Tree, images: Shaped[Array, "queries height width channels"]) -> Logits:
        return classify(backbone, fitted, _scaled(images))

    return Head(fit, score)
