"""MAML++ (Antoniou, Edwards and Storkey, 2019)."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import Episode, PerDevice, StatefulObjective, Tree
from ulda_jax.backbones.base import on_axis
from ulda_jax.backbones.embedder import Embedder
from ulda_jax.backbones.inner_loop import INNER_LOOP
from ulda_jax.heads.finetuning import Descent, classify
from ulda_jax.objectives.common import classification

_LEAST_SHARE = 0.03  # of an equal share, which every step keeps throughout the warm-up


def step_weights(steps: int, progress: ArrayLike) -> Array:
    """Each step's share of the loss: equal at `progress` 0, and nearly all on the last at 1."""
    earlier = jnp.full(steps - 1, jnp.maximum(1 - progress, _LEAST_SHARE) / steps)
    return jnp.append(earlier, 1 - earlier.sum())


def maml_plus(steps: int = 5, rate: float = 0.1, warm_up: int = 200) -> StatefulObjective:
    """MAML++: as `maml`, and it also learns each step's rates and batch norm.

    It needs a backbone from `backbones.adaptable`, which keeps them.

    Args:
        steps: Of fine-tuning.
        rate: Where their learned rates start.
        warm_up: For this many updates the gradient is of first order, and the loss is a weighted
            mean of the query losses after every step, which shifts to the last. After them it is
            the last step's, to second order.

    Returns:
        An objective whose state counts the updates, with the metric `accuracy`.
    """
    if steps < 1 or warm_up < 0:
        raise UldaError(f"MAML++ needs steps ≥ 1 and warm_up ≥ 0, not {steps} and {warm_up}.")

    def init(key: Array, feature_size: int, variables: Tree) -> tuple[Tree, Tree]:
        if INNER_LOOP not in variables["params"]:
            raise UldaError(
                "MAML++ keeps what it learns in the backbone. Use backbone=conv4_adaptable, or "
                "pass your own class through backbones.adaptable."
            )
        return {}, jnp.int32(0)

    def loss(
        params: Tree, updates: Array, embed: Embedder, episodes: Episode, key: Array
    ) -> tuple[Array, dict[str, Array], Tree]:
        backbone, variables = on_axis(embed.backbone, None), embed.variables

        def query_loss(descent: Descent, one: Episode, weights: Tree, step: ArrayLike) -> Tree:
            logits = classify(backbone, descent.fitted(weights, step), one.query)
            return classification(logits, one.labels)

        def warming_up(one: Episode) -> Tree:
            descent = Descent(backbone, variables, one.support, one.targets, rate)

            def step(weights: Tree, number: Array) -> Tree:
                weights = descent.step(weights, number, second_order=False)
                return weights, query_loss(descent, one, weights, number)

            _, (losses, accuracies) = jax.lax.scan(step, descent.start(), jnp.arange(steps))
            return jnp.sum(losses * step_weights(steps, updates / max(warm_up, 1))), accuracies[-1]

        def warm(one: Episode) -> Tree:
            descent = Descent(backbone, variables, one.support, one.targets, rate)
            weights = jax.lax.fori_loop(0, steps, lambda i, w: descent.step(w, i), descent.start())
            return query_loss(descent, one, weights, steps - 1)

        phases = (partial(jax.lax.map, phase) for phase in (warming_up, warm))
        losses, accuracies = jax.lax.cond(updates < warm_up, *phases, episodes)
        embed(episodes.support)  # keeps running statistics, so the network also embeds as it is
        return losses.mean(), {"accuracy": accuracies.mean()}, updates + 1

    return StatefulObjective(init, PerDevice(loss))
