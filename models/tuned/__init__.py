"""The networks' arithmetic, rearranged for a CPU. Each step is exact; docs/speed.md explains them."""

from .decoder import tuned_decoder
from .encoder import tuned_encoder

__all__ = ["tuned_decoder", "tuned_encoder"]
