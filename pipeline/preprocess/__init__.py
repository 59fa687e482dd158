"""`lne preprocess`: a raw cohort to a folder of volumes."""

from ..dataset import LoadVolumed
from .job import preprocess

__all__ = ["LoadVolumed", "preprocess"]
