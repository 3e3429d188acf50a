"""The training state, and one pure step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, Shaped

from ulda_jax._base import collectives
from ulda_jax._base.errors import UldaError
from ulda_jax._base.types import Episode, Objective, PerDevice, StatefulObjective, Tree
from ulda_jax.augment.pipeline import as_views
from ulda_jax.backbones.base import batch_size, infer, initialise, on_axis
from ulda_jax.backbones.embedder import Embedder
from ulda_jax.backbones.statistics import with_mean_statistics


class State(NamedTuple):
    """All that a `Learner` changes as it trains, as a tree of arrays.

    Attributes:
        params: `{"backbone": ..., "objective": ...}`: all that the optimiser moves.
        collections: The backbone's other variables, such as `batch_stats`.
        optimizer: The optimiser's state.
        objective: That of a `StatefulObjective`, or None.
    """

    params: Tree
    collections: Tree
    optimizer: Tree
    objective: Tree

    @property
    def variables(self) -> Tree:
        """The backbone's, as Flax takes them."""
        return {"params": self.params["backbone"], **self.collections}


def _stateful(objective: Objective | StatefulObjective) -> StatefulObjective:
    if isinstance(objective, StatefulObjective):
        return objective
    return StatefulObjective(
        lambda key, feature_size, variables: (objective.init(key, feature_size), None),
        lambda params, state, *rest: (*objective.loss(params, *rest), None),
    )


def _collections(variables: Tree) -> Tree:
    return {name: tree for name, tree in variables.items() if name != "params"}


@dataclass(frozen=True, eq=False)
class Learner:
    """A backbone, an objective and an optimiser as pure functions, for a loop of your own.

    They work on a state, a tree of arrays whose `variables` are the backbone's.

    Attributes:
        backbone: Any Linen module. If it has a field `axis_name`, its batch norm is synchronised.
        objective: The loss.
        optimizer: Any optax transformation.
        axis_name: Given this, `step` runs under a `pmap` or `shard_map` over that axis, with the
            episodes sharded and the rest replicated.

    >>> import jax, jax.numpy as jnp, optax
    >>> from ulda_jax import Learner, backbones, episodes, heads, objectives
    >>> key, images = jax.random.key(0), jnp.zeros((2, 5, 1, 16, 16, 1), jnp.uint8)
    >>> batch = jax.jit(jax.vmap(episodes.views()))(jax.random.split(key, 2), images)
    >>> learner = Learner(backbones.Conv4(), objectives.episodic(heads.cosine()), optax.sgd(0.1))
    >>> state, metrics = jax.jit(learner.step)(learner.init(key, (16, 16, 1)), batch, key)
    >>> sorted(metrics), learner.embed(state, images[0, :, 0]).shape
    (['accuracy', 'loss', 'scale'], (5, 64))
    """

    backbone: nn.Module
    objective: Objective | StatefulObjective
    optimizer: optax.GradientTransformation
    axis_name: str | None = None

    def init(self, key: Array, image_shape: tuple[int, ...], variables: Tree = None) -> State:
        """Make the state that training starts from.

        Args:
            key: Decides the first weights.
            image_shape: The views' (H, W, C).
            variables: The backbone's, to start from trained ones.

        Returns:
            The state.
        """

        def first_state(key: Array, variables: Tree) -> State:
            backbone_key, objective_key = jax.random.split(key)
            image = jnp.zeros((1, *image_shape))
            variables = variables or initialise(self.backbone, backbone_key, image)
            size = jax.eval_shape(lambda: infer(self.backbone, variables, image)).shape[1]
            variables = {"params": {}, **variables}
            own, kept = _stateful(self.objective).init(objective_key, size, variables)
            params = {"backbone": variables["params"], "objective": own}
            return State(params, _collections(variables), self.optimizer.init(params), kept)

        return jax.jit(first_state)(key, variables)

    def step(
        self,
        state: State,
        episodes: Episode,
        key: Array,
        sources: Int[Array, "episodes ways sources"] | None = None,
    ) -> tuple[State, dict[str, Array]]:
        """Take one step of training.

        Args:
            state: From `init` or the last step.
            episodes: A batch of them, stacked on the first axis.
            key: For dropout, and for the objective.
            sources: What each class was made from, such as the sampler's indices. The objective
                finds them as `embed.sources`.

        Returns:
            The new state, and the metrics: the objective's, and its `loss`.
        """
        objective, axis = _stateful(self.objective), self.axis_name
        # The axis is either the objective's to work over, or hidden from it inside `embed`.
        visible, hidden = (
            (axis, None) if isinstance(self.objective.loss, PerDevice) else (None, axis)
        )
        backbone, own = on_axis(self.backbone, visible), state
        if hidden:
            episodes, sources = jax.tree.map(
                partial(collectives.gather, axis_name=hidden), (episodes, sources)
            )
        if visible:
            # Under shard_map, the gradient of a value that is the same everywhere would be a sum.
            own = jax.lax.pcast(state._replace(optimizer=None, objective=None), axis, to="varying")
            device = collectives.position(axis)
            key = jnp.where(device == 0, key, jax.random.fold_in(key, device))
        backbone_key, objective_key = jax.random.split(key)

        def loss(params: Tree) -> tuple[Array, Any]:
            variables = own._replace(params=params).variables
            embed = Embedder(backbone, variables, backbone_key, visible, sources, split_over=hidden)
            value, metrics, kept = objective.loss(
                params["objective"], state.objective, embed, episodes, objective_key
            )
            return value, ({"loss": value, **metrics}, _collections(embed.variables), kept)

        gradients, (metrics, moved, kept) = jax.grad(loss, has_aux=True)(own.params)
        metrics = {name: jnp.asarray(value, float) for name, value in metrics.items()}
        gradients, metrics, moved = collectives.mean((gradients, metrics, moved), axis)
        updates, moments = optax.with_extra_args_support(self.optimizer).update(
            gradients,
            state.optimizer,
            state.params,
            # For line searches, and for schedules that watch the loss.
            value=metrics["loss"],
            grad=gradients,
            value_fn=lambda params: collectives.mean(loss(params)[0], axis),
        )
        new = State(optax.apply_updates(state.params, updates), moved, moments, kept)
        kept = objective.after_update(kept, new.params["objective"], new.variables)
        return new._replace(objective=kept), metrics

    def embed(
        self, state: State, images: Shaped[Array | np.ndarray, "images height width channels"]
    ) -> Float[Array, "images features"]:
        """Find the features of images, in evaluation mode and a batch at a time.

        Args:
            state: Whose backbone is used.
            images: `[N,H,W,C]`, as grey levels from 0 to 255, or as views that are scaled to ±1
                already. Floats count as views unless one is above 4.

        Returns:
            `features[N,D]`.
        """
        return self._embed(state.variables, images)

    def with_statistics_of(
        self, state: State, images: Shaped[Array | np.ndarray, "images height width channels"]
    ) -> State:
        """Suit batch norm to whole images, after training has left it with the statistics of views.

        Args:
            state: As training left it.
            images: A few hundred from across the pool, as for `embed`.

        Returns:
            The state, with the statistics of those images.
        """
        if not len(images):
            raise UldaError("Statistics need at least one image.")
        return state._replace(collections=_collections(self._measure(state.variables, images)))

    @cached_property
    def _measure(self) -> Callable[[Tree, Any], Tree]:
        return jax.jit(partial(with_mean_statistics, self.backbone))

    @cached_property
    def _embed(self) -> Callable[[Tree, Any], Array]:
        def embed(variables: Tree, images: Array) -> Array:
            size = min(batch_size(images.shape[1]), max(len(images), 1))
            scaled: Callable[[Array], Array] = as_views
            if jnp.issubdtype(images.dtype, jnp.floating):  # judged once, and not batch by batch
                images, scaled = as_views(images), jnp.asarray
            padded = jnp.pad(images, ((0, -len(images) % size), (0, 0), (0, 0), (0, 0)))
            features = jax.lax.map(
                lambda batch: infer(self.backbone, variables, scaled(batch)),
                padded.reshape(-1, size, *images.shape[1:]),
            )
            return features.reshape(len(padded), features.shape[-1])[: len(images)]

        return jax.jit(embed)
