"""Label tables and folders per class, in and out, and the history of every answer."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
