"""The labelling app: a server on loopback, and its pages, on a `Project`."""

from ulda_jax.app.server import opened_in_browser, serving
from ulda_jax.app.session import Session

__all__ = ["Session", "opened_in_browser", "serving"]
