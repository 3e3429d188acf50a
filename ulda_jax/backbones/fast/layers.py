"""Convolution and pooling: by the CPU's kernels where they apply, and otherwise by XLA."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
from jax import Array

from ulda_jax.backbones import cpu
from ulda_jax.backbones.fast import pooling

# As `nn.Conv` gives them by default. The kernels multiply in float32, so they meet any precision.
_SUPPORTED_OPTIONS = {
    "lhs_dilation": (1, 1),
    "rhs_dilation": (1, 1),
    "feature_group_count": 1,
    "dimension_numbers": jax.lax.ConvDimensionNumbers((0, 3, 1, 2), (3, 2, 0, 1), (0, 3, 1, 2)),
}


def conv_general_dilated(
    x: Array, kernel: Array, strides: Sequence[int], padding: Any, **options: Any
) -> Array:
    """`jax.lax.conv_general_dilated`, as `nn.Conv` calls it with a square kernel."""
    size = len(kernel)
    supported = (
        size % 2 == 1
        and strides[0] == strides[1]
        and list(padding) == [(size // 2, size // 2)] * 2
        and {name: x for name, x in options.items() if name != "precision"} == _SUPPORTED_OPTIONS
    )
    if supported and cpu.in_use():
        return cpu.convolution.convolve(x, kernel, strides[0])
    return jax.lax.conv_general_dilated(x, kernel, strides, padding, **options)


def max_pool(x: Array, size: int = 2) -> Array:
    """Over windows of 2 or 3, at a stride of 2."""
    if cpu.in_use():
        return pooling.max_pool(x, size)
    return nn.max_pool(x, window_shape=(size, size), strides=(2, 2))  # jax2onnx needs the names
