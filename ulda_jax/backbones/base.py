"""What our backbones have in common, and how any Flax module is run as one."""

import inspect
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax._base.types import Tree
from ulda_jax.backbones import cpu
from ulda_jax.backbones.fast import layers

MOMENTUM = 0.9  # PyTorch's 0.1; Flax's default is 0.99
EPSILON = 1e-5
# How Flax modules ask whether they are training, and the answer while they are.
_MODE_ARGUMENTS = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
}
# PyTorch's default for convolutions. Under batch norm it sets how fast Adam turns the weights.
KERNEL_INIT = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


class Backbone(nn.Module):
    """The base of a network with our precision setting, synchronised batch norm and CPU kernels.

    Subclasses define `__call__(images, train)` and return float32 features.

    Attributes:
        dtype: What to compute in. Parameters and statistics stay float32.
        axis_name: The devices that batch norm synchronises over while training.
    """

    dtype: Any = jnp.float32
    axis_name: str | None = None

    @nn.nowrap
    def infer(self, variables: Any, images: Array) -> Array:
        """Embed images with running statistics, so that no image affects another's features.

        Args:
            variables: The network's, as Flax gives them.
            images: `[N,H,W,C]`, scaled to ±1.

        Returns:
            Float32 `features[N,D]`.
        """
        return infer(self, variables, images)

    @nn.nowrap
    def conv(self, name: str, width: int, size: int, stride: int = 1, **options: Any) -> nn.Conv:
        """Make a convolution that is padded by half its size, and fast on a CPU.

        Args:
            name: The layer's name among the variables.
            width: How many channels it gives.
            size: The kernel's side.
            stride: The step between windows, down and across.
            **options: Any of `nn.Conv`'s. By default there is no bias. Dilation, groups and other
                padding are left to XLA.

        Returns:
            The layer, with the variables of a stock `nn.Conv`.
        """
        defaults = {"use_bias": False, "kernel_init": KERNEL_INIT, "padding": size // 2}
        if not self.is_initializing():
            defaults["conv_general_dilated"] = layers.conv_general_dilated
        options = {**defaults, "dtype": self.dtype, **options}
        return nn.Conv(width, (size, size), stride, name=name, **options)

    @nn.nowrap
    def norm(self, name: str, train: bool) -> nn.BatchNorm:
        """Make a batch norm with PyTorch's momentum, synchronised over `axis_name`.

        Args:
            name: The layer's name among the variables.
            train: Whether to use the batch's statistics, and move the running ones.

        Returns:
            The layer.
        """
        return nn.BatchNorm(
            use_running_average=not train,
            momentum=MOMENTUM,
            epsilon=EPSILON,
            dtype=self.dtype,
            axis_name=self.axis_name,
            name=name,
        )


def mode_arguments(module: Any, train: bool) -> dict[str, Any]:
    taken = inspect.signature(module.__call__).parameters
    return {name: train == answer for name, answer in _MODE_ARGUMENTS.items() if name in taken}


def _rows(features: Array) -> Array:
    return features.reshape(features.shape[0], -1).astype(jnp.float32)


def initialise(module: nn.Module, key: Array, images: Array) -> Tree:
    """New variables, without the collections that `sow` fills, which grow with every call."""

    def sown(collection: Tree) -> bool:
        leaves = jax.tree.leaves(collection, is_leaf=lambda node: isinstance(node, tuple))
        return any(isinstance(leaf, tuple) for leaf in leaves)

    with cpu.stock_layers():  # the features go unused, so they need no kernel
        variables = nn.meta.unbox(module.init(key, images, **mode_arguments(module, False)))
    return {name: tree for name, tree in variables.items() if name == "params" or not sown(tree)}


def infer(module: nn.Module, variables: Tree, images: Array) -> Array:
    """`features[N,D]` in evaluation mode. What the module writes to its variables is dropped."""
    changing = [name for name in variables if name != "params"]
    return _rows(
        module.apply(variables, images, **mode_arguments(module, False), mutable=changing)[0]
    )


def infer_training(
    module: nn.Module, variables: Tree, images: Array, key: Array
) -> tuple[Array, Tree]:
    """`features[N,D]` in training mode, and the variables as that leaves them."""
    features, changed = module.apply(
        variables,
        images,
        **mode_arguments(module, True),
        mutable=[name for name in variables if name != "params"],
        # Flax serves any other stream of keys from that of `params`.
        rngs={"dropout": key, "params": jax.random.fold_in(key, 1)},
    )
    return _rows(features), {**variables, **changed}


def batch_size(image_size: int) -> int:
    """How many images to embed at once, so that memory does not grow with their size."""
    return max(min(2**18 // image_size**2, 128), 1)


def on_axis(module: nn.Module, axis_name: str | None) -> nn.Module:
    """The module with its batch norm synchronised over `axis_name`, if it has such a field."""
    return module.clone(axis_name=axis_name) if hasattr(module, "axis_name") else module
