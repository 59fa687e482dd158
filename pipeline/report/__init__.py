"""Figures and pages. Values in, pictures and self-contained HTML out."""

from .figures.arrows import Arrows, arrow_field, principal_plane
from .figures.diffusion import diffusion_picture
from .figures.latent import arrow_grid, brain_slices, paces_by_group, tsne_grid
from .figures.performance import (
    confusions,
    predicted_against_true,
    roc_curves,
    score_intervals,
    survival_curves,
)
from .figures.slices import scan_picture, template_outline
from .page import figure_style, render_template, save_svg, write_page
from .quality import write_quality_page
from .subjects import write_subject_pages
from .training import write_training_page

__all__ = [
    "Arrows",
    "arrow_field",
    "arrow_grid",
    "brain_slices",
    "confusions",
    "diffusion_picture",
    "figure_style",
    "paces_by_group",
    "predicted_against_true",
    "principal_plane",
    "render_template",
    "roc_curves",
    "save_svg",
    "scan_picture",
    "score_intervals",
    "survival_curves",
    "template_outline",
    "tsne_grid",
    "write_page",
    "write_quality_page",
    "write_subject_pages",
    "write_training_page",
]
