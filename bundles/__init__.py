"""The packaged MONAI bundle."""

from pathlib import Path

PACKAGED = Path(__file__).parent / "lne"
