"""Simulated scanners: what another machine, sequence and earlier stripping would make of the same head."""

import math

import torch
from torch import Tensor

from .cubes import Draws, along_axes, places, sampler, smoothed
from .tissue import CSF, GREY, WHITE, Anatomy, middle, signal_of

SHARPENING = 1.7
"""In mm². A scanner's contrast comes before a volume's low-pass, so that is partly undone first."""


def _smoothed_by_axis(cubes: Tensor, variance: Tensor) -> Tensor:
    """Blur each cube along each axis by its own `variance` (B, 3, 1), in mm²."""
    size = cubes.shape[-1]
    return along_axes(cubes, sampler(size, places(size, cubes.device), variance).unbind(1))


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
    brain = smoothed(tissue, draws.between(1.5, 4) ** 2)
    meninges = (1 + (1 - 3 * brain).relu_() * (draws.between(-0.6, 1.2) + 0.3 * draws.field())).relu_()
    outline = torch.where(draws.between(0, 1) < 0.6, draws.between(-0.1, 0.42), -1) + 0.05 * draws.field()
    return meninges * (4 * (brain - outline) + 0.5).clamp_(0, 1)


def _bias_field(signal: Tensor, draws: Draws) -> Tensor:
    """Return what N4 leaves of a bias field, a bright or dark centre included."""
    depth = smoothed((6 * signal).clamp_(0, 1), 9**2) - 0.8
    return (draws.between(0, 0.09) * draws.field(7) + draws.between(-0.25, 0.25) * depth).exp_()


def _blurred(signal: Tensor, draws: Draws) -> Tensor:
    """Cut the field of view below, and give another blur and slice thickness."""
    signal = signal * ((places(draws.size, draws.device) - draws.between(-144, -46)) / 4).clamp(0, 1)
    each_axis = (3, 1)
    variance = SHARPENING + draws.between(-1, 1.2, (1, 1)) + draws.between(-0.3, 0.3, each_axis)
    variance += draws.between(0, 3, each_axis) * (draws.between(0, 1, each_axis) < 0.1)
    return _smoothed_by_axis(signal, variance).relu_()


def scanned(heads: Anatomy, scanner: Draws, luck: Draws) -> Tensor:
    """Return each head's signal (B, 64, 64, 64) on a scanner of its own. `luck` draws only the noise."""
    signal = smoothed(_repainted(heads, scanner), -SHARPENING).relu_()
    image = _other_contrast(signal, scanner) * _stripping(signal, scanner) * _bias_field(signal, scanner)
    noise = luck.normal(*signal.shape[1:]) * scanner.between(0, 0.027)
    return _blurred(image.addcmul_(noise, (4 * image).clamp_(max=1)), scanner)


def on_another_day(signal: Tensor, draws: Draws) -> Tensor:
    """Return the signal with the little that one scanner changes between visits: bias, contrast and blur."""
    signal = signal_of(signal)
    image = signal * (1 + 0.015 * draws.field())
    for wave in range(1, 5):
        image.addcmul_(
            draws.normal(1, 1, 1), torch.sin(signal * (wave * math.pi / 1.3)), value=0.03 / wave**1.5
        )
    variance = 0.25 * (draws.normal(3, 1) + draws.normal(1, 1))
    return _smoothed_by_axis(image, variance)
