"""Reading a cohort: which scans there are, whose they are, and when they were taken."""

from .labels import file_labels
from .source import read_source, source_digest
from .summary import summary
from .table import as_csv, write_table

__all__ = ["as_csv", "file_labels", "read_source", "source_digest", "summary", "write_table"]
