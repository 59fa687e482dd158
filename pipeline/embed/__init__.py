"""`lne embed`, and the parts that the bundle's inference config is wired from."""

from .job import embed, embedded
from .source import NothingUsableError, VolumesFor
from .writer import EmbeddingWriter

__all__ = ["EmbeddingWriter", "NothingUsableError", "VolumesFor", "embed", "embedded"]
