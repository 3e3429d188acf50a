"""Objects inside images: from boxes, masks or a grid to regions, and from their classes back."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
