"""`lne study`: every method and control, cross-validated on the same subjects, and a report."""

from .job import study

__all__ = ["study"]
