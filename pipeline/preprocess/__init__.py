"""`lne preprocess`: a raw cohort to a folder of volumes."""

from ..dataset import LoadVolumed
from .job import preprocess
from .work.stages import get_ready

__all__ = ["LoadVolumed", "get_ready", "preprocess"]
