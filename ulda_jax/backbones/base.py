"""What every backbone has in common."""

from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

MOMENTUM = 0.9  # PyTorch's 0.1; Flax's default is 0.99
EPSILON = 1e-5
_SMALL_MAP = 4
# PyTorch's default for convolutions. Under batch norm it sets how fast Adam turns the weights.
KERNEL_INIT = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


def _convolve(x: Array, kernel: Array, strides: Any, padding: Any, **options: Any) -> Array:
    """On maps hardly larger than the kernel, a matrix product beats XLA's CPU convolution."""
    if jax.default_backend() != "cpu" or max(x.shape[1:3]) > _SMALL_MAP:
        return jax.lax.conv_general_dilated(x, kernel, strides, padding, **options)
    x, size = jnp.pad(x, ((0, 0), *padding, (0, 0))), len(kernel)
    rows, columns = x.shape[1] - size + 1, x.shape[2] - size + 1
    taps = [x[:, i : i + rows, j : j + columns] for i in range(size) for j in range(size)]
    patches = jnp.concatenate(taps, axis=-1)[:, :: strides[0], :: strides[1]]
    return patches @ kernel.reshape(-1, kernel.shape[-1])


class Backbone(nn.Module):
    """Subclasses define `__call__(images, train)` and return float32 features.

    Attributes:
        dtype: What to compute in. Parameters and statistics stay float32.
        axis_name: The devices that batch norm synchronises over while training.
    """

    dtype: Any = jnp.float32
    axis_name: str | None = None

    @nn.nowrap
    def infer(self, variables: Any, images: Array) -> Array:
        """The features with running statistics, so that no image affects another's."""
        return cast(Array, self.apply(variables, images))

    @nn.nowrap
    def conv(self, name: str, width: int, size: int, stride: int = 1) -> nn.Conv:
        return nn.Conv(
            width,
            (size, size),
            stride,
            padding=size // 2,
            use_bias=False,
            kernel_init=KERNEL_INIT,
            dtype=self.dtype,
            conv_general_dilated=_convolve,
            name=name,
        )

    @nn.nowrap
    def norm(self, name: str, train: bool) -> nn.BatchNorm:
        return nn.BatchNorm(
            use_running_average=not train,
            momentum=MOMENTUM,
            epsilon=EPSILON,
            dtype=self.dtype,
            axis_name=self.axis_name,
            name=name,
        )
