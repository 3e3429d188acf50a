"""From files to uint8 arrays. Nothing here imports JAX, so decoding workers start quickly."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
