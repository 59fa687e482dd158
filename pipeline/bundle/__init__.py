"""The MONAI bundle: where it is packaged, and running its configs."""

from .files import PACKAGED, copy_bundle

__all__ = ["PACKAGED", "copy_bundle"]
