"""A diffusion series' picture for the quality report: colour FA, beside each volume's movement."""

import io

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ....preprocessing import NativeMaps, sample
from .slices import SIDE, plane_points

BRIGHTEST_FA = 0.7


def diffusion_picture(maps: NativeMaps, to_template: np.ndarray) -> bytes:
    """Return a JPEG in which red is left to right, green front to back, and blue up and down."""
    u, _, vt = np.linalg.svd(to_template[:3, :3])
    rotation = u @ vt
    colours = np.moveaxis(abs(maps.direction @ rotation.T), -1, 0) * maps.fa / BRIGHTEST_FA
    planes = sample(colours, to_template @ maps.affine, plane_points())
    figure = Figure((6 * SIDE / 100, SIDE / 100), dpi=100)
    figure.figimage(np.moveaxis(planes, 0, -1).clip(0, 1))
    panel = figure.add_axes((0.56, 0.24, 0.43, 0.7))
    panel.plot(list(maps.motion), list(maps.motion.values()), ".-", color="#1c1c1c", linewidth=0.8)
    for number in maps.dropped:
        panel.axvline(number, color="#c22f2f")
    panel.set(xlabel="volume", ylabel="movement, mm", ylim=(0, max(3, 1.1 * max(maps.motion.values()))))
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.spines[["top", "right"]].set_visible(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="jpeg", pil_kwargs={"quality": 88, "subsampling": 0})
    return buffer.getvalue()
