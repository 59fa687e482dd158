"""MONAI transforms from one raw scan, or one subject's scans, to volumes on the template grid.

`__init__.pyi` lists the names. Each is imported when it is first used, so that reading a cohort, which needs
only `Modality`, does not wait for torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
