"""`lne preprocess`: a raw cohort to a folder of volumes."""

from .job import preprocess
from .volumes import LoadVolumed

__all__ = ["LoadVolumed", "preprocess"]
