"""An SDR-ready physical-layer testbed for over-the-air computation and federated learning.

The public names are listed in ``__init__.pyi``. Each is imported when first used, so that the command line starts
without PyTorch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
