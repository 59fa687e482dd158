"""The MONAI bundles that ship with the package."""
