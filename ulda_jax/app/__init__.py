"""The labelling app: a server on loopback, and its pages, on a `Project`."""

from ulda_jax.app.server import serving
from ulda_jax.app.session import Session

__all__ = ["Session", "serving"]
