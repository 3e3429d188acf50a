"""Trying the kernels once in a process, before any network depends on them.

They rest on llvmlite, on memory that may be executed, and on an interface that XLA promises to keep
for only twelve months. Each check compares small results with NumPy's.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import jax
import numpy as np

from ulda_jax._base.errors import warn


@cache
def passes(check: Callable[[], None]) -> bool:
    """If it does not, this warns, and the caller uses XLA's layers."""
    # The caller is usually being traced, and a new thread is outside every trace.
    with ThreadPoolExecutor(1) as thread:
        error = thread.submit(check).exception()
    if error:
        cause = (str(error).strip().splitlines() or [""])[0].rstrip(".")
        warn(
            f"The CPU's kernels do not work here ({type(error).__name__}: {cause}), so XLA's "
            "slower layers are used. ULDA_CPU_KERNELS=0 chooses those without this warning."
        )
    return error is None


def convolutions() -> None:
    """These take the path that every kernel does: LLVM, XLA's call, its threads, the products."""
    from ulda_jax.backbones.cpu import direct, winograd
    from ulda_jax.backbones.cpu.native import interface

    interface.check_header()  # first, since a wrong offset would crash the process
    x, kernel = _normal(2, 11, 11, 3), _normal(3, 3, 3, 40)
    padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
    patches = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
    both = jax.jit(lambda x, k: (direct.convolve(x, k, stride=1), winograd.convolve(x, k, tile=2)))
    for result in both(x, kernel):
        _compare("a convolution", result, np.einsum("nyxcij,ijco->nyxo", patches, kernel))


def transformer_layers() -> None:
    """These also need particular instructions."""
    from ulda_jax.backbones.cpu import attention, dense

    x, kernel, bias = _normal(5, 8), _normal(8, 6), _normal(6)
    query, key, value = _normal(3, 1, 5, 1, 8)
    layers = jax.jit(lambda *x: (dense.dense(*x[:3]), attention.attend(*x[3:])))
    product, mixed = layers(x, dense.rounded(kernel), bias, query, key, value)
    _compare("a dense layer", product, x @ kernel + bias)
    weights = np.exp(query.squeeze() @ key.squeeze().T / 8**0.5)
    expected = weights @ value.squeeze() / weights.sum(axis=1, keepdims=True)
    _compare("attention", np.asarray(mixed).squeeze(), expected)


def tile_products() -> None:
    """These need the system's consent too. Small whole numbers are exact in bfloat16."""
    from ulda_jax.backbones.cpu import amx

    x, kernel, bias = (np.rint(4 * _normal(*shape)) for shape in ((5, 40), (40, 6), (6,)))
    product = jax.jit(amx.dense)(x, amx.packed_kernel(kernel), bias)
    _compare("a product of tiles", product, x @ kernel + bias)


def _normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _compare(what: str, result: np.ndarray, expected: np.ndarray) -> None:
    if not np.allclose(result, expected, rtol=0, atol=1e-3 * np.abs(expected).max()):
        raise ArithmeticError(f"{what} gave wrong numbers")
