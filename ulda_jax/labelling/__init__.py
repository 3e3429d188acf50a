"""From a folder of images to labels worth asking for, a classifier and its predictions."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
