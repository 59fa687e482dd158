"""The paper's picture: each pair an arrow in the latent space's first two principal components."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from sklearn.decomposition import PCA


class Arrows(NamedTuple):
    """N pairs: z at the earlier and the later visit (N, D), and the age at the earlier, NaN if unknown."""

    start: np.ndarray
    end: np.ndarray
    age: np.ndarray


def principal_plane(sets: Iterable[Arrows]) -> PCA:
    """Return the first two principal components of the arrows' ends, with each scan counted once."""
    z = np.unique(np.vstack([part for each in sets for part in (each.start, each.end)]), axis=0)
    return PCA(2, random_state=0).fit(z.astype(np.float64))


def colour_scale(values: np.ndarray) -> ScalarMappable:
    """Return a colour scale over the range of `values`, on which NaN is grey."""
    finite = values[np.isfinite(values)]
    scale = Normalize(finite.min(), finite.max()) if finite.size else Normalize(0, 1)
    return ScalarMappable(scale, colormaps["viridis"].with_extremes(bad="0.4"))


def draw_arrows(panel: Axes, pca: PCA, arrows: Arrows, colours: np.ndarray) -> None:
    """Draw N arrows in the plane of `pca`, to scale, in RGBA `colours` (N, 4)."""
    start, end = pca.transform(arrows.start), pca.transform(arrows.end)
    panel.scatter(start[:, 0], start[:, 1], s=5, c=colours, linewidths=0)
    panel.quiver(
        *start.T, *(end - start).T, color=colours, angles="xy", scale_units="xy", scale=1, width=0.0035
    )
    panel.update_datalim(end)
    panel.autoscale_view()


def arrow_field(panels: dict[str, Arrows]) -> Figure:
    """Draw each titled set of arrows, to scale, in the principal components of all their z."""
    pca, ages = principal_plane(panels.values()), np.concatenate([each.age for each in panels.values()])
    colours = colour_scale(ages)
    figure = Figure((1.2 + 6 * len(panels), 5.6), layout="constrained")
    axes = figure.subplots(1, len(panels), sharex=True, sharey=True, squeeze=False)[0]
    labels = [
        f"principal component {n} ({share:.0%})" for n, share in enumerate(pca.explained_variance_ratio_, 1)
    ]
    for panel, (title, arrows) in zip(axes, panels.items(), strict=True):
        draw_arrows(panel, pca, arrows, colours.to_rgba(arrows.age))
        panel.set(title=title, xlabel=labels[0])
    axes[0].set_ylabel(labels[1])
    if np.isfinite(ages).any():
        figure.colorbar(colours, ax=axes, label="age at the earlier visit (years)")
    return figure
