"""The public MONAI transforms."""
