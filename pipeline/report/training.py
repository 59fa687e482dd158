"""A training run's page: loss curves, reconstructions and the arrow field."""

import re
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .figures.arrows import Arrows, arrow_field
from .figures.latent import slice_strip
from .page import png, write_page

TITLES = {"proto_nce": "ProtoNCE", "kl": "KL divergence", "cosine": "Cosine between subjects' Δz"}


def _curves(metrics: pd.DataFrame, names: dict[str, str]) -> Figure:
    # The margins are fixed, since a layout engine would draw everything twice.
    figure = Figure((13.2, 2.9))
    figure.subplots_adjust(0.05, 0.17, 0.99, 0.83, wspace=0.07 * len(names))
    for panel, (name, title) in zip(figure.subplots(1, len(names)), names.items(), strict=True):
        for column, side, colour in ((name, "training", "C0"), (f"val_{name}", "validation", "C1")):
            if column in metrics:
                logged = metrics.dropna(subset=column)
                panel.plot(logged.epoch, logged[column], ".-", markersize=4, color=colour, label=side)
        panel.set(title=textwrap.fill(title, 18), xlabel="epoch")
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        panel.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    figure.axes[0].legend(frameon=False)
    return figure


def _reconstructions(images: np.ndarray, decoded: np.ndarray) -> Figure:
    figure = Figure((8, 5.2))
    figure.subplots_adjust(0.04, 0.01, 0.99, 0.99, hspace=0.03)
    panels = figure.subplots(2, 1)
    for panel, volumes, label in zip(panels, (images, decoded), ("input", "decoded"), strict=True):
        strip = slice_strip(volumes)
        panel.imshow(strip, cmap="gray", origin="lower", vmin=images.min(), vmax=np.percentile(images, 99.9))
        panel.set(xticks=[], yticks=[], ylabel=label)
    return figure


def write_training_page(
    path: Path,
    metrics: pd.DataFrame,
    counts: dict[str, dict[str, int]],
    arrows: dict[str, Arrows],
    volumes: tuple[np.ndarray, np.ndarray] | None,
) -> None:
    """Write a run's page, which needs no network and names no subject.

    Args:
        metrics: the rows of `metrics.csv`.
        counts, arrows: for the training and the validation side, its sizes and some of its pairs.
        volumes: inputs and their reconstructions, each (B, 64, 64, 64), or None without a decoder.
    """
    terms = [name for name in metrics if not re.match("epoch|val_|.*second", name)]
    names = {name: TITLES.get(name, name.capitalize()) for name in (*terms, "cosine")}
    write_page(
        path,
        "training.html",
        last=metrics.iloc[-1].dropna().to_dict(),
        names=names,
        counts=counts,
        speed=metrics.pairs_per_second.median(),
        curves=png(_curves(metrics, names)),
        reconstructions=volumes and png(_reconstructions(*volumes)),
        arrows=png(arrow_field({f"{len(each.age)} {side} pairs": each for side, each in arrows.items()})),
    )
