"""Conv4's block, computed in an order that moves less memory.

The first block holds three quarters of the activations and does little arithmetic, so memory
traffic limits it. Pooling before batch norm is exact, because the sign of its scale is folded into
the kernel.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax._base import collectives
from ulda_jax._base.errors import UldaError
from ulda_jax._base.fusion import materialised
from ulda_jax.backbones import cpu
from ulda_jax.backbones.base import EPSILON, MOMENTUM
from ulda_jax.backbones.fast import pooled_convolution

VARIANTS = ("stock", "pool_first", "patch_moments")
Block = Callable[[Any, Array, int, bool], Array]
"""From the network, its input, the block's number and whether it is training."""


def replaced_by_variant(stock: Block) -> Block:
    """Have Conv4 run the block that its `variant` names."""

    @functools.wraps(stock)
    def block(network: Any, x: Array, number: int, train: bool) -> Array:
        variant = network.variant
        if variant not in ("auto", *VARIANTS):
            raise UldaError(f"Conv4's variant is auto, {', '.join(VARIANTS)}; not {variant}.")
        if network.is_initializing():
            return stock(network, x, number, train)
        kernel = network.get_variable("params", f"conv{number}")["kernel"]
        if x.shape[3:] != kernel.shape[2:3]:
            raise UldaError(f"This Conv4 takes images[N,H,W,{kernel.shape[2]}], not {x.shape}.")
        if variant == "stock" or (variant == "auto" and not cpu.in_use()):
            return stock(network, x, number, train)
        x = x.astype(jnp.float32 if cpu.in_use() else network.dtype)  # the kernels are float32
        faster = _from_patches if number == 0 and variant != "pool_first" else _pool_first
        return faster(network, x, kernel, f"bn{number}", train)

    return block


def _pool_first(network: Any, x: Array, kernel: Array, norm: str, train: bool) -> Array:
    """Pooling first leaves a quarter of the values to normalise and activate.

    That is exact where batch norm is increasing, so its sign is folded into the kernel.
    """
    sign = jnp.where(network.get_variable("params", norm)["scale"] < 0, -1.0, 1.0)
    kernel = (kernel * sign).astype(x.dtype)
    pooled, mean, mean_square = pooled_convolution.with_statistics(x, kernel)
    gain, bias = _gain_and_bias(network, norm, (mean * sign, mean_square) if train else None)
    gain *= sign
    if cpu.in_use():  # or XLA computes them again for each pixel, as scalar code
        gain, bias = materialised(gain), materialised(bias)
    normalised = (pooled * gain + bias).astype(x.dtype)
    return pooled_convolution.activate(normalised, network.negative_slope)


def _from_patches(network: Any, images: Array, kernel: Array, norm: str, train: bool) -> Array:
    """With the statistics known beforehand, all of batch norm is folded into the kernel."""
    moments = pooled_convolution.statistics_from_patches(images, kernel) if train else None
    gain, bias = _gain_and_bias(network, norm, moments)
    return pooled_convolution.activated(images, kernel * gain, bias, network.negative_slope)


def _gain_and_bias(
    network: Any, norm: str, moments: tuple[Array, Array] | None
) -> tuple[Array, Array]:
    """Batch norm, from a batch's moments or else the running ones."""
    params, statistics = (network.get_variable(kind, norm) for kind in ("params", "batch_stats"))
    if moments:
        mean, mean_square = collectives.mean(moments, network.axis_name)
        batch = {"mean": mean, "var": jnp.maximum(mean_square - mean**2, 0.0)}
        updated = {k: MOMENTUM * statistics[k] + (1 - MOMENTUM) * batch[k] for k in batch}
        network.put_variable("batch_stats", norm, updated)
        statistics = batch
    gain = params["scale"] * jax.lax.rsqrt(statistics["var"] + EPSILON)
    return gain, params["bias"] - statistics["mean"] * gain
