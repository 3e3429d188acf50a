"""ResNet18, 34 and 50, with the layers and layer names of timm and torchvision."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from ulda_jax.backbones.base import Backbone
from ulda_jax.backbones.fast.layers import max_pool

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Layer(NamedTuple):
    """A convolution and the batch norm after it."""

    conv: str
    norm: str
    width: int
    size: int
    stride: int = 1


class ResNet(Backbone):
    """The ResNets of ImageNet, which give a fixed number of features at any image size.

    Attributes:
        depths: How many blocks each of the four stages has.
        bottleneck: Whether the blocks are ResNet50's, which give 2,048 features and not 512.
        mean: What the weights expect to be taken from levels of 0..1.
        std: What they expect the result to be divided by.
        small_stem: Whether to begin with a 3×3 convolution, and no stride or pooling. The usual
            stem leaves a quarter of the side, which is too little of a small image.
    """

    depths: tuple[int, ...] = (2, 2, 2, 2)
    bottleneck: bool = False
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    small_stem: bool = False

    @nn.compact
    def __call__(self, images: Array, train: bool = False) -> Array:
        # This also spreads grey over three channels.
        x = (images / 2 + 0.5 - jnp.array(self.mean)) / jnp.array(self.std)
        if self.small_stem:
            x = nn.relu(self._layer(x, Layer("conv1", "bn1", 64, 3), train))
        else:
            x = self._pool(nn.relu(self._layer(x, Layer("conv1", "bn1", 64, 7, 2), train)))
        for stage, depth in enumerate(self.depths):
            for block in range(depth):
                stride = 2 if stage > 0 and block == 0 else 1
                x = self._block(x, f"layer{stage + 1}_{block}", 64 << stage, stride, train)
        return x.astype(jnp.float32).mean(axis=(1, 2))

    @nn.nowrap
    def _block(self, x: Array, name: str, width: int, stride: int, train: bool) -> Array:
        shapes = [(width, 3, stride), (width, 3, 1)]
        if self.bottleneck:
            shapes = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
        y = x
        for number, shape in enumerate(shapes, start=1):
            layer = Layer(f"{name}_conv{number}", f"{name}_bn{number}", *shape)
            y = self._layer(nn.relu(y) if number > 1 else y, layer, train)
        if stride > 1 or x.shape[-1] != y.shape[-1]:
            layer = Layer(f"{name}_downsample_0", f"{name}_downsample_1", y.shape[-1], 1, stride)
            x = self._layer(x, layer, train)
        return nn.relu(x + y)

    @nn.nowrap
    def _layer(self, x: Array, layer: Layer, train: bool) -> Array:
        x = self.conv(layer.conv, layer.width, layer.size, layer.stride)(x)
        return self.norm(layer.norm, train)(x)

    @nn.nowrap
    def _pool(self, x: Array) -> Array:
        # Padded by hand, which is the same after a ReLU: jax2onnx drops max_pool's own padding.
        x = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        return max_pool(x, 3)
