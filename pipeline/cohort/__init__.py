"""Reading a cohort: which scans there are, whose they are, and when they were taken."""

from .labels import file_labels
from .source import read_source
from .table import write_table

__all__ = ["file_labels", "read_source", "write_table"]
