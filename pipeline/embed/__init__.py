"""`lne embed`, and the parts that the bundle's inference config is wired from."""

from .handlers import EmbeddingWriter, VolumesFor
from .job import EmbeddingJob, embed

__all__ = ["EmbeddingJob", "EmbeddingWriter", "VolumesFor", "embed"]
