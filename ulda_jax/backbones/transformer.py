"""The blocks that the transformers of images and of text have in common."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from ulda_jax.backbones.base import Backbone

TOKEN_INIT = nn.initializers.truncated_normal(0.02)


class Transformer(Backbone):
    """A stack of pre-norm blocks, for a subclass to run on its own tokens.

    Attributes:
        hidden: The width inside each block's perceptron.
        layer_scale: Whether each residual branch has a learned scale, as in DINOv2.
        tanh_gelu: Whether GELU takes its tanh approximation, as in SigLIP.
    """

    width: int = 768
    depth: int = 12
    heads: int = 12
    hidden: int = 3072
    layer_scale: bool = False
    epsilon: float = 1e-12
    tanh_gelu: bool = False

    @nn.nowrap
    def _block(self, name: str, x: Array, kept: int | None = None) -> Array:
        """Gives only the first `kept` tokens, which saves the work on the others."""
        normed = self._norm(f"{name}_norm1", x)
        x = x[:, :kept] + self._scaled(
            f"{name}_scale1", self._attend(name, normed[:, :kept], normed)
        )
        return x + self._scaled(f"{name}_scale2", self._perceptron(name, x))

    @nn.nowrap
    def _attend(self, name: str, queries: Array, tokens: Array) -> Array:
        def by_head(kind: str, x: Array) -> Array:
            y = self._dense(f"{name}_{kind}", self.width, x)
            return y.reshape(-1, x.shape[1], self.heads, self.width // self.heads)

        query = by_head("query", queries)
        mixed = self._mix(query, by_head("key", tokens), by_head("value", tokens))
        rows = mixed.reshape(-1, queries.shape[1], self.width)
        return self._dense(f"{name}_output", self.width, rows)

    @nn.nowrap
    def _mix(self, query: Array, key: Array, value: Array) -> Array:
        """Each is `[images, tokens, heads, size]`."""
        query, key, value = (x.transpose(0, 2, 1, 3) for x in (query, key, value))
        weights = jax.nn.softmax((query * query.shape[3] ** -0.5) @ key.transpose(0, 1, 3, 2))
        return (weights @ value).transpose(0, 2, 1, 3)

    @nn.nowrap
    def _perceptron(self, name: str, x: Array) -> Array:
        x = self._dense(f"{name}_fc1", self.hidden, self._norm(f"{name}_norm2", x))
        if self.tanh_gelu:
            gate = jnp.tanh((2 / jnp.pi) ** 0.5 * (x + 0.044715 * x * x * x))
        else:
            gate = jax.lax.erf(x * 0.5**0.5)
        return self._dense(f"{name}_fc2", self.width, x * 0.5 * (1 + gate))

    @nn.nowrap
    def _dense(self, name: str, width: int, x: Array) -> Array:
        return nn.Dense(width, dtype=self.dtype, name=name)(x)

    @nn.nowrap
    def _norm(self, name: str, x: Array) -> Array:
        return nn.LayerNorm(self.epsilon, self.dtype, use_fast_variance=False, name=name)(x)

    @nn.nowrap
    def _scaled(self, name: str, x: Array) -> Array:
        if not self.layer_scale:
            return x
        return x * self.param(name, nn.initializers.ones, (self.width,)).astype(self.dtype)


class TextTransformer(Transformer):
    """SigLIP's text tower (Zhai et al., 2023): from `[texts, length]` token numbers to features."""

    vocabulary: int = 32000
    length: int = 64
    features: int = 768

    @nn.compact
    def __call__(self, tokens: Array) -> Array:
        x = jnp.take(self.param("words", TOKEN_INIT, (self.vocabulary, self.width)), tokens, axis=0)
        x += self.param("positions", TOKEN_INIT, (self.length, self.width))
        for block in range(self.depth):
            x = self._block(f"block{block}", x)
        return self._dense("head", self.features, self._norm("norm", x[:, -1]))
