"""The public MONAI transforms: one a file, with its dictionary form."""
