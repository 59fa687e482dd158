"""`lne predict`, which gives new scans a brain age and a pace, and `lne calibrate`, for a new site."""

from .calibration import calibrate
from .job import predict

__all__ = ["calibrate", "predict"]
