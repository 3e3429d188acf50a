"""Networks for inference alone, whose kernels are made ready once."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ulda_jax._base.types import Tree
from ulda_jax.backbones import cpu
from ulda_jax.backbones.base import EPSILON
from ulda_jax.backbones.resnet import Layer, ResNet
from ulda_jax.backbones.vit import VisionTransformer

_LEAST_FOR_WINOGRAD = 6  # on a smaller map, the larger kernels cost more than they save
_NOT_ROUNDED = "patches"  # a hundredth of the work, which would give half of the error


class Products(NamedTuple):
    """A way to multiply: `dense(x, prepare(kernel), bias)`. The default is XLA's."""

    prepare: Callable[[np.ndarray], Any] = np.asarray
    dense: Callable[[Array, Any, Array], Array] = lambda x, kernel, bias: x @ kernel + bias


def quickest_products() -> Products:
    """In bfloat16 or in integers, where the processor is quicker at those."""
    if cpu.amx_in_use():
        return Products(cpu.amx.packed_kernel, cpu.amx.dense)
    if cpu.transformer_layers_in_use():
        return Products(cpu.dense.rounded, cpu.dense.dense)
    return Products()


def fold(module: nn.Module, variables: Tree, image_size: int) -> tuple[nn.Module, Tree]:
    """A module and variables that give the same features sooner, or those given if none do."""
    if type(module) is ResNet:
        return _fold_batch_norm(module, variables, image_size)
    # With no readout, the features are those of the published network, and are held to its digits.
    may_round = type(module) is VisionTransformer and module.readout and module.dtype == jnp.float32
    if may_round and cpu.transformer_layers_in_use():
        return _round_kernels(module, variables)
    return module, variables


def fields_of(module: nn.Module) -> dict[str, Any]:
    return {field.name: getattr(module, field.name) for field in dataclasses.fields(module)}


def _round_kernels(module: nn.Module, variables: Tree) -> tuple[nn.Module, Tree]:
    params, products = dict(jax.device_get(variables["params"])), quickest_products()
    for name, weights in params.items():
        if isinstance(weights, Mapping) and "kernel" in weights and name != _NOT_ROUNDED:
            params[name] = {"rounded": products.prepare(weights["kernel"]), "bias": weights["bias"]}
    return _Rounded(**fields_of(module), products=products), {"params": params}


class _Rounded(VisionTransformer):
    """Only the factors of the dense layers are rounded."""

    products: Products = Products()

    @nn.nowrap
    def _dense(self, name: str, width: int, x: Array) -> Array:
        if name == _NOT_ROUNDED:
            return super()._dense(name, width, x)
        weights: dict[str, Any] = self.get_variable("params", name)
        return self.products.dense(x, weights["rounded"], weights["bias"])

    @nn.nowrap
    def _mix(self, query: Array, key: Array, value: Array) -> Array:
        return cpu.attention.attend(query, key, value)


def _fold_batch_norm(module: ResNet, variables: Tree, image_size: int) -> tuple[nn.Module, Tree]:
    params, statistics = jax.device_get((variables["params"], variables["batch_stats"]))
    folded = {}
    for norm, running in statistics.items():
        conv = norm.replace("bn", "conv").replace("downsample_1", "downsample_0")
        gain = params[norm]["scale"] / np.sqrt(running["var"] + EPSILON)
        kernel = params[conv]["kernel"] * gain
        folded[conv] = {"bias": params[norm]["bias"] - running["mean"] * gain}
        if len(kernel) == 3 and (tile := _winograd_tile(module, conv, image_size)):
            folded[conv]["transformed"] = cpu.winograd.transform_kernel(kernel, tile)
        else:
            folded[conv]["kernel"] = kernel
    return _Folded(**fields_of(module)), {"params": folded}


def _winograd_tile(module: ResNet, conv: str, image_size: int) -> int | None:
    if conv == "conv1":
        return None
    stage = int(conv[len("layer")])
    strided = stage > 1 and conv.endswith("_0_conv2" if module.bottleneck else "_0_conv1")
    side = -(-image_size >> (stage - 1 if module.small_stem else stage + 1))
    if strided or side < _LEAST_FOR_WINOGRAD or module.dtype != jnp.float32 or not cpu.in_use():
        return None
    return cpu.winograd.best_tile(side, side, cpu.winograd.LARGEST_WITHOUT_GRADIENTS)


class _Folded(ResNet):
    @nn.nowrap
    def _layer(self, x: Array, layer: Layer, train: bool) -> Array:
        weights: dict[str, Array] = self.get_variable("params", layer.conv)
        if "transformed" in weights:
            x = cpu.winograd.convolve_transformed(x, weights["transformed"], layer.width)
        else:
            x = self.conv(layer.conv, layer.width, layer.size, layer.stride)(x)
        return x + weights["bias"].astype(x.dtype)
