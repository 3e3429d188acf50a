"""Other tools' tables, workbooks and folders per class, read as answers. Nothing here has state."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
