"""A Flax NNX module as a backbone."""

from typing import TYPE_CHECKING, Any

import flax.linen as nn
import jax
from jax import Array

from ulda_jax.backbones.base import mode_arguments

if TYPE_CHECKING:
    from flax import nnx


def from_nnx(module: "nnx.Module") -> nn.Module:
    """Use a Flax NNX module as a backbone.

    The module itself never changes. Its copy is put in `train()` or `eval()` mode, and gets new
    keys for its dropout at each step.

    Args:
        module: Is called as `module(images)`.

    Returns:
        A Linen module that starts from the weights that `module` has now.
    """
    from flax import nnx  # slow to import

    graph, *states = nnx.split(module, nnx.Param, nnx.BatchStat, nnx.RngState, ...)
    collections = ("params", "batch_stats", None, "state")  # keys are drawn anew, not kept

    def values(state: Any) -> dict[str, Any]:
        flat = nnx.to_flat_state(state)
        return {".".join(map(str, path)): jax.tree.leaves(x)[0] for path, x in flat}

    def holding(state: Any, values: Any) -> Any:
        flat = zip(nnx.to_flat_state(state), values, strict=True)
        return nnx.from_flat_state([(p, jax.tree.map(lambda _, v=v: v, x)) for (p, x), v in flat])

    class FromNnx(nn.Module):
        @nn.compact
        def __call__(self, images: Array, train: bool = False) -> Array:
            kept = {
                collection: {
                    name: self.variable(collection, name, lambda value=value: value)
                    for name, value in values(state).items()
                }
                for collection, state in zip(collections, states, strict=True)
                if collection
            }
            current = (
                holding(state, [x.value for x in kept[collection].values()])
                if collection
                else jax.tree.map(self._reseeded if train else lambda x: x, state)
                for collection, state in zip(collections, states, strict=True)
            )
            network = nnx.merge(graph, *current, copy=True)
            network.train() if train else network.eval()
            features = network(images, **mode_arguments(network, train))
            _, *after = nnx.split(network, nnx.Param, nnx.BatchStat, nnx.RngState, ...)
            for collection, state in zip(collections, after, strict=True):
                if train and collection and self.is_mutable_collection(collection):
                    for name in kept[collection]:
                        kept[collection][name].value = values(state)[name]
            return features

        @nn.nowrap
        def _reseeded(self, leaf: Array) -> Array:
            is_key = jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
            return jax.random.split(self.make_rng("dropout"), leaf.shape) if is_key else leaf

    return FromNnx()
