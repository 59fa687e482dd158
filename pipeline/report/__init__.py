"""Pictures and pages."""

from .arrows import Arrows, arrow_field
from .training import write_training_page

__all__ = ["Arrows", "arrow_field", "write_training_page"]
