"""Heads that also learn from the queries, all of which they see at once."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from ulda_jax._base.collectives import varying_alike
from ulda_jax._base.types import Logits, Query, Support, Targets, TransductiveHead, Tree
from ulda_jax.geometry.transport import sinkhorn
from ulda_jax.geometry.vectors import TINY, matmul, squared_distances
from ulda_jax.heads.baselines import linear
from ulda_jax.heads.nearest_mean import class_means
from ulda_jax.heads.transforms import transformed


def _refined_means(
    support: Array, targets: Array, query: Array, assign: Callable, steps: int, rate: float
) -> Array:
    """Class means that move towards those of the support and the softly assigned queries."""
    points = jnp.concatenate([support, query])

    def step(_: Tree, means: Array) -> Array:
        shares = jnp.concatenate([targets, assign(squared_distances(query, means))])
        return means + rate * (class_means(points, shares) - means)

    return jax.lax.fori_loop(0, steps, step, _first_means(support, targets, query))


def _first_means(support: Array, targets: Array, query: Array) -> Array:
    """Under `shard_map`, a loop's first value must vary over the devices that its later ones do."""
    return varying_alike(class_means(support, targets), query)[0]


def soft_kmeans(
    *, sharpness: float = 10.0, steps: int = 5, power: float = 0.5, centre: bool = True
) -> TransductiveHead:
    """Soft k-means (Ren et al., 2018): queries join the class means that they are near.

    It assumes nothing about how many queries each class has.

    Args:
        sharpness: What squared distances are multiplied by, before the softmax.
        steps: How often the queries are assigned and the means found again.
        power: As for `transformed`.
        centre: As for `transformed`.

    Returns:
        A transductive head.
    """

    def assign(distances: Array) -> Array:
        return jax.nn.softmax(-sharpness * distances)

    def classify(support: Support, targets: Targets, query: Query) -> Logits:
        means = _refined_means(support, targets, query, assign, steps, 1.0)
        return -sharpness * squared_distances(query, means)

    return transformed(TransductiveHead(classify), power, centre)


def pt_map(
    *,
    sharpness: float = 10.0,
    steps: int = 20,
    rate: float = 0.2,
    power: float = 0.5,
    centre: bool = True,
) -> TransductiveHead:
    """PT-MAP (Hu et al., 2021): optimal transport shares the queries out among the class means.

    It assumes that every class has as many queries, and loses accuracy where they do not.

    Args:
        sharpness: The paper's λ, as for `geometry.sinkhorn`.
        steps: How often the means move.
        rate: The paper's α: the share of the way that they move.
        power: The paper's β, as for `transformed`.
        centre: As for `transformed`.

    Returns:
        A transductive head, whose logits are the logarithm of the last plan.
    """

    def assign(distances: Array) -> Array:
        return sinkhorn(distances, sharpness)

    def classify(support: Support, targets: Targets, query: Query) -> Logits:
        means = _refined_means(support, targets, query, assign, steps, rate)
        return jnp.log(assign(squared_distances(query, means)) + TINY)

    return transformed(TransductiveHead(classify), power, centre)


def opta(
    *, sharpness: float = 20.0, passes: int = 1, power: float = 0.5, centre: bool = True
) -> TransductiveHead:
    """OpTA, from BECLR: optimal transport moves the prototypes onto the queries.

    `linear` is then fitted to the moved prototypes. Like `pt_map`, it assumes that every class has
    as many queries.

    Args:
        sharpness: As for `geometry.sinkhorn`.
        passes: The paper's δ: how often the prototypes are moved.
        power: As for `transformed`.
        centre: As for `transformed`.

    Returns:
        A transductive head.
    """

    def classify(support: Support, targets: Targets, query: Query) -> Logits:
        def transport(_: Tree, means: Array) -> Array:
            return class_means(query, sinkhorn(squared_distances(query, means), sharpness))

        moved = jax.lax.fori_loop(0, passes, transport, _first_means(support, targets, query))
        return linear()(moved, jnp.eye(len(moved)), query)

    return transformed(TransductiveHead(classify), power, centre)


def tim(
    *,
    temperature: float = 15.0,
    support_weight: float = 0.1,
    conditional_weight: float = 0.1,
    steps: int = 100,
    rate: float = 1e-3,
    power: float = 0.5,
    centre: bool = True,
) -> TransductiveHead:
    """Transductive information maximisation (Boudiaf et al., 2020), by gradient descent.

    Prototypes are trained to fit the support, to be sure of each query, and to use all the classes
    equally. This TIM has nothing to do with the mixing of `augment.tim_add`.

    Args:
        temperature: The paper's τ: a logit is `-τ/2` times a squared distance.
        support_weight: The paper's λ, on the support's cross-entropy.
        conditional_weight: The paper's α, on the mean entropy of a query. The entropy of the
            queries' mean prediction has the weight -1.
        steps: Of Adam. The paper takes 1,000, at a tenth of this `rate`.
        rate: Adam's.
        power: As for `transformed`.
        centre: As for `transformed`.

    Returns:
        A transductive head.
    """
    optimizer = optax.adam(rate, eps_root=TINY)

    def logits(means: Array, features: Array) -> Array:
        return temperature * (matmul(features, means.T) - jnp.sum(means**2, axis=1) / 2)

    def classify(support: Support, targets: Targets, query: Query) -> Logits:
        def loss(means: Array) -> Array:
            misfit = optax.softmax_cross_entropy(logits(means, support), targets).sum()
            logs = jax.nn.log_softmax(logits(means, query))
            doubt, shares = -jnp.sum(jnp.exp(logs) * logs) / len(query), jnp.exp(logs).mean(axis=0)
            variety = -jnp.sum(shares * jnp.log(shares + TINY))
            return support_weight * misfit / targets.sum() + conditional_weight * doubt - variety

        def step(_: Tree, state: Tree) -> Tree:
            updates, moments = optimizer.update(jax.grad(loss)(state[0]), state[1])
            return state[0] + updates, moments

        means = _first_means(support, targets, query)
        return logits(jax.lax.fori_loop(0, steps, step, (means, optimizer.init(means)))[0], query)

    return transformed(TransductiveHead(classify), power, centre)
