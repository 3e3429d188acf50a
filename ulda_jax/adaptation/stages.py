"""A transformer's start and its end, each by itself. Between them, "images" are tokens."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from ulda_jax._base.types import Tree
from ulda_jax.augment.pipeline import to_unit_range
from ulda_jax.backbones import cpu
from ulda_jax.backbones.folded import fold
from ulda_jax.backbones.vit import VisionTransformer
from ulda_jax.store.batching import Batched
from ulda_jax.store.model import Model

Stage = Callable[[np.ndarray], np.ndarray]


def frozen_stages(model: Model) -> tuple[Stage, Stage]:
    """From uint8 pixels to bfloat16 `tokens[N,T,1,width]`, and from those to features."""
    network, variables = fold(model.backbone, model.variables, model.preprocessing.size)

    def start(variables: Tree, pixels: Array) -> Array:
        tokens: Tree = network.apply(variables, to_unit_range(pixels), method="start")
        return tokens[:, :, None].astype(jax.numpy.bfloat16)

    def end(variables: Tree, tokens: Array) -> Tree:
        return network.apply(variables, tokens[:, :, 0].astype(np.float32), method="end")

    def run(batched: Batched, inputs: np.ndarray) -> np.ndarray:
        return np.concatenate(list(batched(inputs)))

    return partial(run, Batched(start, variables)), partial(run, Batched(end, variables))


class TrainableEnd(VisionTransformer):
    """The end as a `Learner`'s backbone."""

    @nn.compact
    def __call__(self, images: Array, train: bool = False, shown: Array | None = None) -> Array:
        return self._end(images[:, :, 0].astype(np.float32))

    @nn.nowrap
    def _dense(self, name: str, width: int, x: Array) -> Array:
        if not cpu.amx_in_use():
            return super()._dense(name, width, x)
        weights: dict[str, Array] = self.get_variable("params", name)
        return cpu.amx.trainable_dense(x, weights["kernel"], weights["bias"])
