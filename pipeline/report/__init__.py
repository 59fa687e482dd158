"""Pictures and pages."""

from .figures.arrows import Arrows, arrow_field, components
from .figures.diffusion import diffusion_picture
from .figures.slices import scan_picture
from .page import figure_style, rendered, save_svg, write_page
from .quality import write_quality_page
from .subjects import write_subject_pages
from .training import write_training_page

__all__ = [
    "Arrows",
    "arrow_field",
    "components",
    "diffusion_picture",
    "figure_style",
    "rendered",
    "save_svg",
    "scan_picture",
    "write_page",
    "write_quality_page",
    "write_subject_pages",
    "write_training_page",
]
