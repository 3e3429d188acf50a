"""What is kept on disk: models, run folders, checkpoints and exported classifiers."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
