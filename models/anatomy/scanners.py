"""Simulated scanners: what another machine, sequence and earlier stripping would make of the same head."""

import math

import torch
from torch import Tensor

from .cubes import Draws, along_axes, places, sampler, smoothed
from .tissue import CSF, GREY, WHITE, Anatomy, middle, signal_of

SIZE = 64
SHARPENING = 1.7
"""In mm². A scanner's contrast comes before a volume's low-pass, so that is partly undone first."""


def distortion(draws: Draws) -> Tensor:
    """Return a scanner's displacement (B, 3, N, N, N) in mm: its gradients', and that near air and bone."""
    line = places(draws.size, draws.device)
    x, y, z = line[:, None, None].abs(), line[:, None], line
    sinuses = torch.exp(-(x**2 + (y - 39) ** 2 + (z + 31) ** 2) / (2 * 18**2))
    ears = torch.exp(-((x - 45) ** 2 + (y + 5) ** 2 + (z + 38) ** 2) / (2 * 15**2))
    pull = draws.normal(3, 1, 1, 1) * torch.arange(3, device=draws.device).view(3, 1, 1, 1) * 0.8
    return draws.displacement(6, 0, 1) + (sinuses + ears) * pull


def _repainted(heads: Anatomy, draws: Draws) -> Tensor:
    """Mix the signal with one that is painted from the maps, so that only their shapes are sure to stay."""
    tissue = GREY + 0.04 * draws.field() + (WHITE - GREY) * heads.white
    painted = torch.lerp(heads.signal.clamp(max=CSF), tissue, heads.tissue)
    painted += (heads.signal - CSF).relu_() * (heads.tissue < 0.02)
    mixed = torch.lerp(heads.signal, painted, draws.between(-0.5, 1.3).clamp(0, 1))
    return mixed.addcmul_(heads.deep * heads.tissue, draws.between(-0.08, 0.2))


def _other_contrast(signal: Tensor, draws: Draws) -> Tensor:
    """Give fluid and grey matter other levels beside white matter's, by a curve that varies with place."""
    csf, grey = draws.between(0.03, 0.5), draws.between(0.65, 1.05)
    levels = [0 * csf, csf, torch.lerp(csf, grey, draws.between(0.4, 0.62)), grey, 0 * csf + WHITE]
    knots = [0, CSF, (CSF + GREY) / 2, GREY, WHITE]
    slopes = [(levels[at + 1] - levels[at]) / (knots[at + 1] - knots[at]) for at in range(4)]
    slopes.append(slopes[-1] * draws.between(0.4, 1.6))
    curved = signal * slopes[0]
    for knot, before, after in zip(knots[1:], slopes, slopes[1:], strict=False):
        curved.addcmul_((signal - knot).relu_(), after - before)
    return torch.lerp(curved, signal, (0.25 * draws.field() + draws.between(-0.1, 0.3)).clamp_(-0.3, 1))


def _stripping(signal: Tensor, draws: Draws) -> Tensor:
    """Return a gain that makes the meninges brighter or darker, and mostly removes them and some CSF."""
    tissue = torch.maximum(((signal - 0.45) / 0.3).clamp_(0, 1), middle(draws.size, draws.device))
    brain = smoothed(tissue, draws.between(1.5, 5) ** 2)
    meninges = (1 + (1 - 3 * brain).relu_() * (draws.between(-0.6, 1.2) + 0.3 * draws.field())).relu_()
    outline = torch.where(draws.between(0, 1) < 0.6, draws.between(-0.1, 0.5), -1) + 0.07 * draws.field()
    return meninges * (4 * (brain - outline) + 0.5).clamp_(0, 1)


def _bias_field(signal: Tensor, draws: Draws) -> Tensor:
    """Return what N4 leaves of a bias field, a bright or dark centre included."""
    depth = smoothed((6 * signal).clamp_(0, 1), 9**2) - 0.8
    return (draws.between(0, 0.09) * draws.field(7) + draws.between(-0.25, 0.25) * depth).exp_()


def _on_grid(signal: Tensor, draws: Draws) -> Tensor:
    """Cut the field of view below, and sample with another blur, slice thickness and registration error."""
    signal = signal * ((places(draws.size, draws.device) - draws.between(-144, -46)) / 4).clamp(0, 1)
    each_axis = (3, 1)
    variance = SHARPENING + draws.between(-1.3, 1.2, (1, 1)) + draws.between(-0.3, 0.3, each_axis)
    variance += draws.between(0, 3, each_axis) * (draws.between(0, 1, each_axis) < 0.1)
    scale = 1 + 0.008 * (draws.normal(1, 1) + draws.normal(*each_axis))
    positions = places(SIZE, draws.device) * scale + 0.6 * draws.normal(*each_axis)
    return along_axes(signal, sampler(draws.size, positions, variance).unbind(1)).relu_()


def scanned(heads: Anatomy, scanner: Draws, luck: Draws) -> Tensor:
    """Return each head's signal (B, 64, 64, 64) on a scanner of its own. `luck` draws only the noise."""
    signal = _repainted(heads, scanner)
    if scanner.size == SIZE:
        signal = smoothed(signal, -SHARPENING).relu_()
    image = _other_contrast(signal, scanner) * _stripping(signal, scanner) * _bias_field(signal, scanner)
    noise = luck.normal(*signal.shape[1:]) * scanner.between(0, 0.027 * (scanner.size / SIZE) ** 1.5)
    return _on_grid(image.addcmul_(noise, (4 * image).clamp_(max=1)), scanner)


def on_another_day(signal: Tensor, draws: Draws) -> Tensor:
    """Return the signal with the little that one scanner changes between visits: bias, contrast and blur."""
    signal = signal_of(signal)
    image = signal * (1 + 0.015 * draws.field())
    for wave in range(1, 5):
        image.addcmul_(
            draws.normal(1, 1, 1), torch.sin(signal * (wave * math.pi / 1.3)), value=0.03 / wave**1.5
        )
    variance = 0.25 * (draws.normal(3, 1) + draws.normal(1, 1))
    return along_axes(image, sampler(SIZE, places(SIZE, draws.device), variance).unbind(1))
