"""A training run's page: loss curves, reconstructions and the arrow field."""

import base64
import io
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..folder import replacing
from .arrows import Arrows, arrow_field

CURVES = {
    "loss": "Loss",
    "reconstruction": "Reconstruction",
    "proto_nce": "ProtoNCE",
    "progression": "Progression",
    "cosine": "Cosine between subjects' Δz",
}
# Slices through the lateral ventricles, as indices of an RAS volume.
PLANES = (np.s_[:, :, 35], np.s_[:, 31, :], np.s_[35, :, :])


def _curves(metrics: pd.DataFrame) -> Figure:
    figure = Figure((13.2, 2.9), layout="constrained")
    for panel, (name, title) in zip(figure.subplots(1, len(CURVES)), CURVES.items(), strict=True):
        for column, side, colour in ((name, "training", "C0"), (f"val_{name}", "validation", "C1")):
            if column in metrics:
                known = metrics.dropna(subset=column)
                panel.plot(known.epoch, known[column], ".-", markersize=4, color=colour, label=side)
        panel.set(title=title, xlabel="epoch")
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    figure.axes[0].legend(frameon=False)
    return figure


def _reconstructions(images: np.ndarray, decoded: np.ndarray) -> Figure:
    figure = Figure((13.2, 3.1), layout="constrained")
    panels = figure.subplots(2, 1)
    for panel, volumes, label in zip(panels, (images, decoded), ("input", "decoded"), strict=True):
        strip = np.hstack([volume[plane].T for volume in volumes for plane in PLANES])
        panel.imshow(strip, cmap="gray", origin="lower", vmin=images.min(), vmax=np.percentile(images, 99.9))
        panel.set(xticks=[], yticks=[], ylabel=label)
    return figure


def _png(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def write_training_page(
    path: Path,
    metrics: pd.DataFrame,
    counts: dict[str, dict[str, int]],
    arrows: dict[str, Arrows],
    images: np.ndarray,
    decoded: np.ndarray,
) -> None:
    """Write one file that needs no network and names no subject."""
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    page = environment.get_template("training.html").render(
        last=metrics.iloc[-1].dropna().to_dict(),
        names=CURVES,
        counts=counts,
        speed=metrics.pairs_per_second.median(),
        curves=_png(_curves(metrics)),
        reconstructions=_png(_reconstructions(images, decoded)),
        arrows=_png(arrow_field({f"{len(each.age)} {side} pairs": each for side, each in arrows.items()})),
    )
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")
