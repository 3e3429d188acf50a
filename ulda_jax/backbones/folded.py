"""ResNets for inference alone: batch norm folded into the kernels, and those made ready once."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ulda_jax._base.types import Tree
from ulda_jax.backbones import cpu
from ulda_jax.backbones.base import EPSILON
from ulda_jax.backbones.cpu import winograd
from ulda_jax.backbones.resnet import Layer, ResNet

_LEAST_FOR_WINOGRAD = 6  # on a smaller map, the larger kernels cost more than they save


def fold(module: nn.Module, variables: Tree, image_size: int) -> tuple[nn.Module, Tree]:
    """A module and variables that give the same features sooner, or those given if none do."""
    if type(module) is not ResNet:
        return module, variables
    params, statistics = jax.device_get((variables["params"], variables["batch_stats"]))
    folded = {}
    for norm, running in statistics.items():
        conv = norm.replace("bn", "conv").replace("downsample_1", "downsample_0")
        gain = params[norm]["scale"] / np.sqrt(running["var"] + EPSILON)
        kernel = params[conv]["kernel"] * gain
        if len(kernel) == 3 and (tile := _winograd_tile(module, conv, image_size)):
            wide = kernel.shape[3] >= winograd.WIDE
            kernel = winograd.transform_kernel(kernel.swapaxes(2, 3) if wide else kernel, tile)
        folded[conv] = {"kernel": kernel, "bias": params[norm]["bias"] - running["mean"] * gain}
    fields = {field.name: getattr(module, field.name) for field in dataclasses.fields(module)}
    return _Folded(**fields), {"params": folded}


def _winograd_tile(module: ResNet, conv: str, image_size: int) -> int | None:
    stage = int(conv[len("layer")])
    strided = stage > 1 and conv.endswith("_0_conv2" if module.bottleneck else "_0_conv1")
    side = -(-image_size >> (stage + 1))
    if strided or side < _LEAST_FOR_WINOGRAD or not cpu.in_use() or module.dtype != jnp.float32:
        return None
    return winograd.best_tile(side, side, winograd.LARGEST_WITHOUT_GRADIENTS)


class _Folded(ResNet):
    @nn.nowrap
    def _layer(self, x: Array, layer: Layer, train: bool) -> Array:
        weights: dict[str, Array] = self.get_variable("params", layer.conv)
        if weights["kernel"].ndim == 3:
            x = winograd.convolve(x, weights["kernel"], swapped=layer.width >= winograd.WIDE)
        else:
            x = self.conv(layer.conv, layer.width, layer.size, layer.stride)(x)
        return x + weights["bias"].astype(x.dtype)
