"""Kernels for a CPU, where XLA's gradients of convolution and pooling are slow.

They run at a fraction of the rate of its matrix products, and as scalar code inside a loop.
Arrays are `[images, height, width, channels]`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import jax

_allowed = ContextVar("cpu_kernels", default=True)


def in_use() -> bool:
    return _allowed.get() and jax.default_backend() == "cpu"


@contextmanager
def stock_layers() -> Iterator[None]:
    """Trace as for an accelerator, with no CPU kernel. The variables are the same."""
    token = _allowed.set(False)
    try:
        yield
    finally:
        _allowed.reset(token)
