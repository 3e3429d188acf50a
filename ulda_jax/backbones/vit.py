"""Vision transformers: ViT, DINOv2 with or without registers, and SigLIP's image tower.

They are of Dosovitskiy et al. (2021), Oquab et al. (2023), Darcet et al. (2024) and Zhai et al.
(2023).
"""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from ulda_jax._base.errors import UldaError
from ulda_jax.backbones.readout import Readout, check_readout, joined, late_block, summarise
from ulda_jax.backbones.resnet import IMAGENET_MEAN, IMAGENET_STD
from ulda_jax.backbones.transformer import TOKEN_INIT, Transformer
from ulda_jax.geometry.vectors import unit

TUNED = "tuned_"
"""How the names of the tuned end's parameters begin."""


class VisionTransformer(Transformer):
    """Gives the class token after the last layer norm: `width` features, at any image size.

    Pixels past the last whole patch, at the right and the bottom, are not seen.

    >>> import jax
    >>> tiny = VisionTransformer(width=8, depth=1, heads=2, hidden=16, patch=4, grid=2)
    >>> images = jnp.zeros((5, 12, 12, 3))
    >>> tiny.apply(tiny.init(jax.random.key(0), images), images).shape
    (5, 8)

    Attributes:
        hidden: The width inside each block's perceptron.
        patch: The side of a patch, in pixels.
        grid: Positions are learned for `grid`×`grid` patches, and interpolated for other sizes.
        antialias: Whether that interpolation smooths, as in DINOv2 with registers.
        layer_scale: Whether each residual branch has a learned scale, as in DINOv2.
        registers: How many more learned tokens follow the class token.
        pooled: Whether attention over the patches takes the class token's place, as in SigLIP.
        mean: With `std`, how the weights expect levels of 0..1 to be scaled.
        readout: Statistics of the patches to join to that output, `width` features for each. A
            part is `(statistic, block, weight)`, such as `("deviation", 9, 1.0)`: each channel's
            `deviation` or `maximum` over the patches after that block.
        tuned: Whether the blocks after `shared_blocks` have a second copy, as `adapt` makes. The
            features are then the first end's, after a linear map, and the second's.
    """

    patch: int = 16
    grid: int = 14
    mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    std: tuple[float, ...] = (0.5, 0.5, 0.5)
    antialias: bool = False
    registers: int = 0
    pooled: bool = False
    readout: Readout = ()
    tuned: bool = False

    @nn.compact
    def __call__(self, images: Array, train: bool = False, shown: Array | None = None) -> Array:
        """Find the features of a batch.

        Args:
            images: `[N,H,W,3]` in ±1.
            train: Makes no difference.
            shown: For heat maps, a number for each patch. Before the readout, 0 makes it the
                image's average patch, and 1 leaves it.

        Returns:
            `features[N,D]`.
        """
        x = self._start(images)
        if shown is not None:
            x = self._faded(x, shown)
        if not self.tuned:
            return self._end(x)
        return self._side_by_side(unit(self._end(x)), unit(self._end(x, TUNED)))

    @nn.compact
    def start(self, images: Array) -> Array:
        """Run the shared blocks alone, as `apply(variables, images, method="start")`.

        Args:
            images: `[N,H,W,3]` in ±1.

        Returns:
            `tokens[N,T,width]`.
        """
        return self._start(images)

    @nn.compact
    def end(self, tokens: Array) -> Array:
        """Run the other blocks and the readout, without any tuned copy.

        Args:
            tokens: From `start`.

        Returns:
            `features[N,D]`.
        """
        return self._end(tokens)

    @property
    def shared_blocks(self) -> int:
        """How many blocks come before the first that is read. The rest are the network's end."""
        return min((block for _, block, _ in self.readout), default=late_block(self.depth)) - 1

    @property
    def first_patch(self) -> int:
        """How many tokens come before the patches."""
        return 0 if self.pooled else 1 + self.registers

    @nn.nowrap
    def _start(self, images: Array) -> Array:
        """The tokens after the shared blocks."""
        check_readout(self.readout, self.depth)
        x = self._tokens((images / 2 + 0.5 - jnp.array(self.mean)) / jnp.array(self.std))
        for block in range(self.shared_blocks):
            x = self._block(f"block{block}", x)
        return x

    @nn.nowrap
    def _end(self, x: Array, prefix: str = "") -> Array:
        """Features from those tokens, by the layers whose names begin with `prefix`."""
        read, patches = {block for _, block, _ in self.readout}, {}
        for block in range(self.shared_blocks + 1, self.depth + 1):
            only_class_token = block == self.depth and block not in read and not self.pooled
            x = self._block(f"{prefix}block{block - 1}", x, 1 if only_class_token else None)
            if block in read:
                patches[block] = x[:, self.first_patch :]
        x = self._norm(f"{prefix}norm", x if self.pooled else x[:, 0])
        output = (self._pool(x) if self.pooled else x).astype(jnp.float32)
        if not self.readout:
            return output
        parts = [summarise(statistic, patches[block]) for statistic, block, _ in self.readout]
        return joined([output, *parts], [1.0, *(weight for *_, weight in self.readout)])

    @nn.nowrap
    def _side_by_side(self, frozen: Array, tuned: Array) -> Array:
        size = frozen.shape[1]
        shapes = {"matrix": (size, size), "offset": (size,), "centre": (size,), "gain": ()}
        matrix, offset, centre, gain = (
            self.param(TUNED + name, TOKEN_INIT, shape) for name, shape in shapes.items()
        )
        return jnp.concatenate([frozen @ matrix + offset, gain * (tuned - centre)], axis=1)

    @nn.nowrap
    def _tokens(self, images: Array) -> Array:
        (count, height, width, _), side = images.shape, self.patch
        rows, columns = height // side, width // side
        if not rows or not columns:
            raise UldaError(f"This transformer needs an image_size of {side} or more.")
        tiles = images[:, : rows * side, : columns * side].reshape(
            -1, rows, side, columns, side * 3
        )
        patches = tiles.transpose(0, 1, 3, 2, 4).reshape(-1, rows * columns, side * side * 3)
        learned_tokens = [] if self.pooled else [self._learned("class_token", 1, count)]
        learned = self.param("positions", TOKEN_INIT, (self.grid, self.grid, self.width))
        resample = _smooth_bicubic if self.antialias else _bicubic
        down, across = resample(self.grid, rows), resample(self.grid, columns)
        positions = across @ (down @ learned.reshape(self.grid, -1)).reshape(rows, self.grid, -1)
        x = self._dense("patches", self.width, patches) + positions.reshape(-1, self.width)
        if self.registers:
            learned_tokens.append(self._learned("register_tokens", self.registers, count))
        return jnp.concatenate([*learned_tokens, x], axis=1).astype(self.dtype)

    @nn.nowrap
    def _faded(self, x: Array, shown: Array) -> Array:
        others, patches = jnp.split(x, [self.first_patch], axis=1)
        average = patches.mean(axis=1, keepdims=True)
        return jnp.concatenate([others, average + shown[:, None] * (patches - average)], axis=1)

    @nn.nowrap
    def _learned(self, name: str, tokens: int, images: int) -> Array:
        learned = self.param(name, TOKEN_INIT, (1, tokens, self.width))
        return jnp.broadcast_to(learned, (images, tokens, self.width))

    @nn.nowrap
    def _pool(self, patches: Array) -> Array:
        x = self._attend("pool", self._learned("probe", 1, patches.shape[0]), patches)
        return (x + self._perceptron("pool", x))[:, 0]


def _bicubic(source: int, target: int) -> np.ndarray:
    """The matrix that resamples as PyTorch does: `jax.image.resize` has another cubic and edges."""
    centres = (np.arange(target) + 0.5) * source / target - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    chosen = np.eye(source)[taps.clip(0, source - 1)]
    weights = _cubic(centres[:, None] - taps, slope=-0.75)
    return np.einsum("tk,tks->ts", weights, chosen).astype(np.float32)


def _smooth_bicubic(source: int, target: int) -> np.ndarray:
    """As PyTorch does with `antialias`: the kernel widens to cover what is shrunk."""
    centres = (np.arange(target) + 0.5) * source / target - 0.5
    weights = _cubic((centres[:, None] - np.arange(source)) / max(source / target, 1), slope=-0.5)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _cubic(offsets: np.ndarray, slope: float) -> np.ndarray:
    """Keys's kernel, which has this slope at an offset of one."""
    far = np.abs(offsets).clip(max=2)
    near = np.polyval([slope + 2, -slope - 3, 0, 1], far)
    return np.where(far <= 1, near, slope * np.polyval([1, -5, 8, -4], far))


PUBLISHED: dict[str, Callable[..., VisionTransformer]] = {
    "vit_base": VisionTransformer,
    "dinov2_small": partial(
        VisionTransformer,
        width=384,
        heads=6,
        hidden=1536,
        patch=14,
        grid=37,
        layer_scale=True,
        epsilon=1e-6,
        mean=IMAGENET_MEAN,
        std=IMAGENET_STD,
    ),
}
