"""Riemannian gradient descent, as an optax transformation."""

import jax
import optax

from ulda_jax._base.types import Tree
from ulda_jax.geometry.spaces import Space


def riemannian(space: Space, inner: optax.GradientTransformation) -> optax.GradientTransformation:
    """Optimise points of a curved space, with any optax transformation.

    With `optax.sgd(rate)` this is Riemannian gradient descent. Momentum is not transported.

    Args:
        space: Every leaf of the parameters holds points of it.
        inner: Is given the Riemannian gradient. Its step is taken along a geodesic.

    Returns:
        A transformation whose updates `optax.apply_updates` takes as usual.
    """

    def update(gradients: Tree, state: Tree, params: Tree = None) -> tuple[Tree, Tree]:
        if params is None:
            raise ValueError("A Riemannian update needs the parameters.")
        steps, state = inner.update(jax.tree.map(space.gradient, params, gradients), state, params)
        return jax.tree.map(lambda x, step: space.exp(x, step) - x, params, steps), state

    return optax.GradientTransformation(inner.init, update)
