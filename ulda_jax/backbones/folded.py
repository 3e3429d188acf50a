"""Networks for inference alone, whose kernels are made ready once."""

import dataclasses
from pathlib import Path
from typing import Any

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
from ulda_jax.backbones.vit import VisionTransformer

_LEAST_FOR_WINOGRAD = 6  # on a smaller map, the larger kernels cost more than they save


def fold(module: nn.Module, variables: Tree, image_size: int) -> tuple[nn.Module, Tree]:
    """A module and variables that give the same features sooner, or those given if none do."""
    if type(module) is ResNet:
        return _fold_batch_norm(module, variables, image_size)
    # With no readout, the features are those of the published network, and are held to its digits.
    if type(module) is VisionTransformer and module.readout and _multiplies_bfloat16():
        return _Rounded(**_fields(module)), jax.tree.map_with_path(_round_kernel, variables)
    return module, variables


def _fields(module: nn.Module) -> dict[str, Any]:
    return {field.name: getattr(module, field.name) for field in dataclasses.fields(module)}


def _multiplies_bfloat16() -> bool:
    """Whether this CPU has instructions for it. Without them there is nothing to gain."""
    flags = Path("/proc/cpuinfo")
    return cpu.in_use() and flags.exists() and "avx512_bf16" in flags.read_text()


def _round_kernel(path: Any, weights: Array) -> Array | np.ndarray:
    in_block = path[1].key.startswith("block") and path[-1].key == "kernel"
    return np.asarray(weights).astype(jnp.bfloat16) if in_block else weights


class _Rounded(VisionTransformer):
    """Only the factors of the blocks' dense layers are rounded. Every sum is in float32."""

    @nn.nowrap
    def _dense(self, name: str, width: int, x: Array) -> Array:
        weights: dict[str, Array] = self.get_variable("params", name)
        kernel = weights["kernel"]
        product = jnp.matmul(x.astype(kernel.dtype), kernel, preferred_element_type=jnp.float32)
        return product + weights["bias"]


def _fold_batch_norm(module: ResNet, variables: Tree, image_size: int) -> tuple[nn.Module, Tree]:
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
    return _Folded(**_fields(module)), {"params": folded}


def _winograd_tile(module: ResNet, conv: str, image_size: int) -> int | None:
    if conv == "conv1":
        return None
    stage = int(conv[len("layer")])
    strided = stage > 1 and conv.endswith("_0_conv2" if module.bottleneck else "_0_conv1")
    side = -(-image_size >> (stage - 1 if module.small_stem else stage + 1))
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
