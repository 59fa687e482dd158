"""`lne embed`, and the parts that the bundle's inference config is wired from."""

from .job import embed
from .source import VolumesFor
from .writer import EmbeddingWriter

__all__ = ["EmbeddingWriter", "VolumesFor", "embed"]
