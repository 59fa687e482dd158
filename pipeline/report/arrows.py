"""The paper's picture: each pair an arrow in the latent space's first two principal components."""

from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from sklearn.decomposition import PCA


class Arrows(NamedTuple):
    """N pairs: z at the earlier and the later visit (N, D), and the age at the earlier, NaN if unknown."""

    start: np.ndarray
    end: np.ndarray
    age: np.ndarray


def arrow_field(panels: dict[str, Arrows]) -> Figure:
    """Draw each titled set of arrows, to scale, in the principal components of all their z."""
    z = np.unique(np.vstack([part for each in panels.values() for part in (each.start, each.end)]), axis=0)
    pca = PCA(2, random_state=0).fit(z.astype(np.float64))
    ages = np.concatenate([each.age for each in panels.values()])
    ages = ages[np.isfinite(ages)]
    scale = Normalize(ages.min(), ages.max()) if ages.size else Normalize(0, 1)
    colours = ScalarMappable(scale, colormaps["viridis"].with_extremes(bad="0.4"))

    figure = Figure((1.2 + 6 * len(panels), 5.6), layout="constrained")
    axes = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
    labels = [
        f"principal component {n} ({share:.0%})" for n, share in enumerate(pca.explained_variance_ratio_, 1)
    ]
    for panel, (title, arrows) in zip(axes, panels.items(), strict=True):
        start, end, colour = (
            pca.transform(arrows.start),
            pca.transform(arrows.end),
            colours.to_rgba(arrows.age),
        )
        panel.scatter(*start.T, s=5, c=colour)
        panel.quiver(
            *start.T, *(end - start).T, color=colour, angles="xy", scale_units="xy", scale=1, width=0.0035
        )
        panel.update_datalim(end)
        panel.autoscale_view()
        panel.set(title=title, xlabel=labels[0])
    axes[0].set_ylabel(labels[1])
    if ages.size:
        figure.colorbar(colours, ax=axes, label="age at the earlier visit (years)")
    return figure
