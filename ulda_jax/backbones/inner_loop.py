"""What MAML++ learns of its inner loop. It is kept with the backbone's own parameters, so that
whatever stores the network stores that too.

All of it is a difference from plain gradient descent on the plain network, and starts at zero.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array
from jax.typing import ArrayLike

from ulda_jax._base.types import Tree

INNER_LOOP = "inner_loop"


def _new(variables: Tree, steps: int) -> Tree:
    normalising = {path[:-1] for path in flatten_dict(variables.get("batch_stats", {}))}
    learned: dict[tuple[str, ...], Array] = {("classifier_rate",): jnp.zeros(steps)}
    for path, leaf in flatten_dict(variables.get("params", {})).items():
        if path[:-1] in normalising:
            learned["norms", *path] = jnp.zeros((steps, *leaf.shape))
        else:
            learned["rates", *path] = jnp.zeros(steps)
    return unflatten_dict(learned)


@functools.cache
def adaptable(backbone: Any) -> Any:
    """Let a backbone learn how it is to be fine-tuned, for `objectives.maml_plus`.

    For each step it gets a rate for each layer, and its own scales and biases for batch norm, which
    `heads.finetune` uses. Later steps repeat the last.

    Args:
        backbone: A `Backbone` class.

    Returns:
        A subclass with the field `steps`. Its features are those of the plain network.

    >>> import jax, jax.numpy as jnp
    >>> from ulda_jax import backbones
    >>> network = backbones.adaptable(backbones.Conv4)(steps=3)
    >>> variables = jax.eval_shape(network.init, jax.random.key(0), jnp.zeros((1, 28, 28, 1)))
    >>> learned = variables["params"]["inner_loop"]
    >>> learned["rates"]["conv0"]["kernel"].shape, learned["norms"]["bn0"]["scale"].shape
    ((3,), (3, 64))
    """

    class Adaptable(backbone):
        steps: int = 5

        def __call__(self, images: Array, train: bool = False) -> Array:
            features = super().__call__(images, train)
            if self.is_initializing():
                self.put_variable("params", INNER_LOOP, _new(self.variables, self.steps))
            return features

    return Adaptable


def _at(learned: Tree, step: ArrayLike) -> Tree:
    return jax.tree.map(lambda x: jnp.take(x, step, axis=0, mode="clip"), learned)


def with_norms_of_step(params: Tree, learned: Tree, step: ArrayLike) -> Tree:
    """The network's parameters, with the scales and biases that batch norm has in that step."""
    if "norms" not in learned:
        return params
    changes = flatten_dict(_at(learned["norms"], step))
    flat = flatten_dict(params)
    return unflatten_dict(flat | {path: flat[path] + x for path, x in changes.items()})


def rates_of_step(params: Tree, learned: Tree, step: ArrayLike, rate: float) -> tuple[Tree, Any]:
    """The rate for each of `params`, and the classifier's. Learned norms are not fine-tuned."""
    if not learned:
        return jax.tree.map(lambda _: rate, params), rate
    changes = flatten_dict(_at(learned.get("rates", {}), step))
    rates = {x: rate + changes[x] if x in changes else 0.0 for x in flatten_dict(params)}
    return unflatten_dict(rates), rate + _at(learned["classifier_rate"], step)
