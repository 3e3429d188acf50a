"""Few-shot image classification from an embedding learned without labels.

These names, and the `__all__` of the modules among them, are the public interface.
"""

import lazy_loader

__version__ = "0.3.0"

# `__init__.pyi` lists the names. Each is imported on first use, so that image-decoding workers do
# not load JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
