"""Reading a cohort: which scans there are, whose they are, and when they were taken."""

from .content import image_digest, stored_digest
from .job import announce, check, save
from .labels import file_labels
from .reading import read_source
from .source import AnySource, Source, source_digest
from .table import as_csv, write_table

__all__ = [
    "AnySource",
    "Source",
    "announce",
    "as_csv",
    "check",
    "file_labels",
    "image_digest",
    "read_source",
    "save",
    "source_digest",
    "stored_digest",
    "write_table",
]
