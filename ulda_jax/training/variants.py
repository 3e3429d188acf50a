"""Choosing how Conv4 is computed on an accelerator, by a short trial.

The variants give the same network, and which is fastest depends on the device and on XLA. A trial
compiles and times the backbone alone. Its winner is kept in the cache, so that a machine pays for
it once, and a resumed run rounds as it did before.
"""

import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ulda_jax._base.errors import UldaError, warn
from ulda_jax._base.files import cache_dir, fingerprint, write_json
from ulda_jax._base.types import Tree
from ulda_jax.backbones import Conv4, cpu
from ulda_jax.backbones.base import infer_training, initialise, on_axis
from ulda_jax.backbones.fast.conv4_variants import VARIANTS
from ulda_jax.recipes.config import Config

_LEAST_PIXELS = 2**19  # in a batch. A smaller one is too quick to win back the compilations
_TIMED_SECONDS = 0.3
_MOST_ERROR, _LEAST_CORRELATION = 0.1, 0.9  # room for bfloat16, whose rounding moves pools' winners


class Trial(NamedTuple):
    """A variant's forward and backward pass, and how it compares with the stock layers'."""

    seconds: float
    error: float  # of the features, as a share of their length
    correlation: float  # of the gradients

    @property
    def agrees(self) -> bool:
        return self.error < _MOST_ERROR and self.correlation > _LEAST_CORRELATION


def with_fastest_variant(module: nn.Module, config: Config) -> nn.Module:
    """The backbone to train with: `module`, in the variant that is set or else the fastest."""
    if not isinstance(module, Conv4) or module.variant != "auto":
        return module
    if config.conv4_variant != "auto":
        return module.clone(variant=config.conv4_variant)
    shape = batch_shape(config)
    # A CPU's best is known. Hosts must all compile one program, and their trials could differ.
    if cpu.in_use() or jax.process_count() > 1 or np.prod(shape[:3]) < _LEAST_PIXELS:
        return module
    if not config.epochs:
        return module
    device = jax.devices()[0]
    key = fingerprint([], device.device_kind, jax.__version__, module, shape, VARIANTS)
    path = cache_dir("variants") / f"{key}.json"
    if not (name := _remembered(path)):
        winner = fastest(trials(module, shape))
        if not (name := _remembered(path)):  # another process may have finished first
            with suppress(UldaError):  # a cache that cannot be written only costs another trial
                write_json(path, name := winner)
    return module.clone(variant=name)


def batch_shape(config: Config) -> tuple[int, int, int, int]:
    """One device's queries, which are most of its views."""
    episodes = -(-config.episodes_per_step // jax.device_count())
    side = config.view_size or config.image_size
    return episodes * config.ways * config.queries, side, side, config.channels


def trials(module: Conv4, shape: tuple[int, ...]) -> dict[str, Trial]:
    """Time each variant on one device. One that cannot run there is left out, with a warning."""
    images = jax.device_put(np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32))
    variables = jax.jit(partial(initialise, module))(jax.random.key(0), images[:1])
    found, results = {}, {}
    for name in VARIANTS:
        network = on_axis(module.clone(variant=name), None)
        run = partial(jax.jit(partial(_both_passes, network)), variables, images)
        try:
            results[name] = features, gradient = jax.device_get(run())
        except jax.errors.JaxRuntimeError as error:
            if name == "stock":
                raise
            warn(f"Conv4's variant {name} fails on this device: {str(error).splitlines()[0]}")
            continue
        stock_features, stock_gradient = results["stock"]
        found[name] = Trial(
            _best_seconds(run),
            float(np.linalg.norm(features - stock_features) / np.linalg.norm(stock_features)),
            float(np.corrcoef(gradient, stock_gradient)[0, 1]),
        )
    return found


def fastest(found: Mapping[str, Trial]) -> str:
    """Of those that agree with the stock layers."""
    sound = [name for name, trial in found.items() if trial.agrees]
    return min(sound, key=lambda name: found[name].seconds, default="stock")


def _both_passes(module: nn.Module, variables: Tree, images: Array) -> tuple[Array, Array]:
    def loss(params: Tree) -> tuple[Array, Array]:
        given = {**variables, "params": params}
        features = infer_training(module, given, images, jax.random.key(0))[0]
        return (features**2).mean(), features

    gradients, features = jax.grad(loss, has_aux=True)(variables["params"])
    return features, jnp.concatenate([x.ravel() for x in jax.tree.leaves(gradients)])


def _best_seconds(function: Callable[[], object]) -> float:
    """The least of many, which another process's use of the device seldom spoils."""
    seconds: list[float] = []
    while len(seconds) < 2 or sum(seconds) < _TIMED_SECONDS:
        start = time.perf_counter()
        jax.block_until_ready(function())
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def _remembered(path: Path) -> str:
    with suppress(OSError, ValueError):
        if (name := json.loads(path.read_bytes())) in VARIANTS:
            return name
    return ""
