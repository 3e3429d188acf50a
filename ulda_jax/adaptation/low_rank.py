"""Training a transformer's end by low-rank changes to its dense layers (Hu et al., 2022).

The published kernels stay as they are. So they need no gradient, and are rounded only once.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ulda_jax._base.types import Tree
from ulda_jax.backbones.folded import Products, fields_of, quickest_products
from ulda_jax.backbones.vit import VisionTransformer
from ulda_jax.store.model import Model


def trainable_end(model: Model, rank: int, key: Array) -> tuple[nn.Module, Tree]:
    """A `Learner`'s backbone of `tokens[N,T,1,width]`, and variables that change nothing yet."""
    products = quickest_products()
    random = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    frozen, factors = _end_params(model), {}
    for name, weights in frozen.items():
        if isinstance(weights, Mapping) and "kernel" in weights:
            inputs, outputs = (kernel := weights["kernel"]).shape
            both_ways = {"forward": products.prepare(kernel), "back": products.prepare(kernel.T)}
            frozen[name] = both_ways | {"bias": weights["bias"]}
            down = random.standard_normal((inputs, rank), np.float32) / inputs**0.5
            factors[name] = {"down": down, "up": np.zeros((rank, outputs), np.float32)}
    network = _Changed(**fields_of(model.backbone), products=products)
    return _End(network), {"params": factors, "frozen": frozen}


def merged(model: Model, factors: Tree) -> Tree:
    """The end's parameters, with the changes added to their kernels."""
    params = _end_params(model)
    for name, factor in jax.device_get(factors).items():
        kernel = params[name]["kernel"] + factor["down"] @ factor["up"]
        params[name] = {**params[name], "kernel": kernel}
    return params


def _end_params(model: Model) -> dict[str, Any]:
    network: Any = model.backbone
    layers = ("norm", *(f"block{n}_" for n in range(network.shared_blocks, network.depth)))
    params = model.variables["params"]
    return jax.device_get({name: x for name, x in params.items() if name.startswith(layers)})


class _End(nn.Module):
    """Only the factors are its `params`, which are what a `Learner` moves."""

    network: nn.Module

    def __call__(self, tokens: Array) -> Tree:
        variables = {"params": self.variables["frozen"], "factors": self.variables["params"]}
        return self.network.apply(variables, tokens[:, :, 0].astype(np.float32), method="end")


class _Changed(VisionTransformer):
    products: Products = Products()

    @nn.nowrap
    def _dense(self, name: str, width: int, x: Array) -> Array:
        factor: dict[str, Array] = self.get_variable("factors", name)
        frozen = _frozen_dense(self.products, x.shape[-1], x, self.get_variable("params", name))
        return frozen + x @ factor["down"] @ factor["up"]


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _frozen_dense(products: Products, inputs: int, x: Array, weights: Tree) -> Array:
    return products.dense(x, weights["forward"], weights["bias"])


def _forward(products: Products, inputs: int, x: Array, weights: Tree) -> tuple[Array, Tree]:
    return _frozen_dense(products, inputs, x, weights), weights["back"]


def _backward(products: Products, inputs: int, back: Tree, gradient: Array) -> tuple[Array, None]:
    return products.dense(gradient, back, jnp.zeros(inputs)), None


_frozen_dense.defvjp(_forward, _backward)
