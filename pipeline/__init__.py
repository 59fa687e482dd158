"""The jobs behind the `lne` command. Importing this loads nothing heavy: `Model` comes on first use."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
