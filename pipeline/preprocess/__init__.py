"""`lne preprocess`: a raw cohort to a folder of volumes."""

from .job import preprocess
from .verdicts import verdicts_of

__all__ = ["preprocess", "verdicts_of"]
