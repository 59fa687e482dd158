"""`lne embed`, and the parts that the bundle's inference config is wired from."""

from .dataset import ThreadedDataset
from .job import embed
from .source import VolumesFor
from .writer import EmbeddingWriter

__all__ = ["EmbeddingWriter", "ThreadedDataset", "VolumesFor", "embed"]
