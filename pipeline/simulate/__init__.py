"""`lne simulate`: a raw longitudinal cohort with known truth."""

from .job import simulate

__all__ = ["simulate"]
