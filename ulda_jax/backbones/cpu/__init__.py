"""Kernels for a CPU, where XLA's gradients of convolution and pooling are slow.

Ask `in_use()` first, and then reach a kernel as an attribute, such as `cpu.convolution`. That keeps
llvmlite from being imported by a program that needs none. Arrays are `[images, height, width,
channels]`.
"""

import os
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import jax
import lazy_loader

from ulda_jax.backbones.cpu import self_check

if TYPE_CHECKING:
    from ulda_jax.backbones.cpu import (
        amx,
        attention,
        convolution,
        dense,
        first_block,
        moments,
        windows,
        winograd,
    )

__all__ = [
    "amx",
    "attention",
    "convolution",
    "dense",
    "first_block",
    "moments",
    "windows",
    "winograd",
]
__getattr__, _, _ = lazy_loader.attach(__name__, __all__)

# It is part of `jit`'s key, so a function that was traced one way is traced again for the other.
_switch = jax.make_user_context(
    os.environ.get("ULDA_CPU_KERNELS", "").lower() not in ("0", "false", "no", "off")
)


def switched_on() -> bool:
    return _switch.value


def in_use() -> bool:
    """Whether the kernels are switched on, on a CPU, and have passed their check."""
    wanted = switched_on() and jax.default_backend() == "cpu"
    return wanted and self_check.passes(self_check.convolutions)


def transformer_layers_in_use() -> bool:
    """As `in_use`, for `dense` and `attention`, which gain only on some processors."""
    if not in_use():
        return False
    from ulda_jax.backbones.cpu.native import processor

    return processor().pairs and self_check.passes(self_check.transformer_layers)


def amx_in_use() -> bool:
    """As `in_use`, for the products of `amx`."""
    if not transformer_layers_in_use():
        return False
    from ulda_jax.backbones.cpu import amx

    return amx.available() and self_check.passes(self_check.tile_products)


def stock_layers() -> AbstractContextManager[None]:
    """Switch the kernels off within a `with`, as `ULDA_CPU_KERNELS=0` does for a whole process."""
    return _switch(False)
