"""`lne preprocess`: a raw cohort to a folder of volumes."""

from .job import preprocess

__all__ = ["preprocess"]
