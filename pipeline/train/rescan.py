"""What differs between two scans of an unchanged head, added to a preprocessed volume."""

import math

import torch
from monai.transforms import Randomizable, Transform
from torch import Tensor
from torch.nn import functional

from ...preprocessing import fa_as_volume, region_shares, volume_as_fa

WAVES = 8
"""A smooth field is a sum of so many cosines along each axis."""
# Standard deviations: in voxels, and in multiples of the brain's typical intensity.
DISTORTION, BIAS_FIELD, BLUR, CONTRAST, NOISE = 0.08, 0.012, 0.02, 0.03, 0.015
HYDRATION = 0.02
"""In voxels. The walls of the ventricles move from day to day, by a few per cent of their volume."""
BRIGHTEST = 1.3
# The same for FA: of its regional level as a share, of its blur, and of its noise in FA.
FA_FIELD, FA_BLUR, FA_NOISE = 0.015, 0.04, 0.01
NOISE_FLOOR = 0.0007
"""Noise in the diffusion signal adds a constant to FA², so it raises grey matter's FA far more than white
matter's. This is that constant's standard deviation between visits."""
LOWEST_FA = 0.08
"""A voxel with less is partly outside the brain."""


class RandRescan(Randomizable, Transform):
    """Give each z-scored cube of (C, N, N, N) its own distortion, bias, blur, contrast, hydration and noise.

    The result is z-scored again, and differs from its source by a root mean square of about 0.03.
    """

    def randomize(self, data: object = None) -> None:
        """Draw the seed of the next call's fields and noise."""
        self.seed = int(self.R.randint(2**31))

    def __call__(self, volumes: Tensor) -> Tensor:
        self.randomize()
        generator = torch.Generator(volumes.device).manual_seed(self.seed)
        return torch.stack([self._one(volume, generator) for volume in volumes])

    def _one(self, volume: Tensor, generator: torch.Generator) -> Tensor:
        return _rescan(volume, generator)


class RandFaRescan(RandRescan):
    """Give each FA volume of (C, N, N, N) its own distortion, regional level, blur, noise and noise floor.

    There is no curve of contrast, since an axis that ignored such curves would ignore maturation too.
    """

    def _one(self, volume: Tensor, generator: torch.Generator) -> Tensor:
        fa = volume_as_fa(volume)
        inside = (fa / LOWEST_FA).clamp(max=1)
        result = _distorted(fa, FA_FIELD, FA_BLUR, generator)[0]
        result.addcmul_(_normal(generator, *fa.shape), inside, value=FA_NOISE)
        squared = result.square() + NOISE_FLOOR * _normal(generator, 1) * inside.square()
        return fa_as_volume(squared.clamp_(min=0).sqrt_())


def _normal(generator: torch.Generator, *shape: int) -> Tensor:
    return torch.randn(shape, generator=generator, device=generator.device)


def _smooth_fields(count: int, size: int, generator: torch.Generator) -> Tensor:
    """Return (count, size, size, size) fields of variance about 1, in which long waves dominate."""
    waves, places = (torch.arange(n, device=generator.device) for n in (WAVES, size))
    basis = torch.cos(math.pi * waves[:, None] * (places + 0.5) / size)
    frequency = waves[:, None, None] ** 2 + waves[:, None] ** 2 + waves**2
    fields = torch.randn(*frequency.shape, count, generator=generator, device=generator.device)
    fields *= (1 + frequency[..., None] / 4) ** -1.25
    for _ in range(3):
        fields = torch.tensordot(fields, basis, ([0], [0]))
    return fields / fields[:, ::4, ::4, ::4].std()


def _distorted(
    signal: Tensor, field_spread: float, blur_spread: float, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Return a cube with a distortion, a smooth field of gain and a blur, and how steep each voxel was."""
    *distortion, field = _smooth_fields(4, len(signal), generator)
    result = torch.addcmul(signal, signal, field, value=field_spread)
    padded = functional.pad(signal[None], (1,) * 6, mode="replicate")[0]
    blurs = blur_spread * (_normal(generator, 3) + _normal(generator, 1)) / 2**0.5
    steepness = torch.zeros_like(signal)
    for axis, (shift, blur) in enumerate(zip(distortion, blurs, strict=True)):
        inner = padded[tuple(slice(None) if other == axis else slice(1, -1) for other in range(3))]
        before, after = inner.narrow(axis, 0, len(signal)), inner.narrow(axis, 2, len(signal))
        # To first order, since interpolating at so small a shift would mostly blur.
        result.addcmul_(shift, after - before, value=DISTORTION / 2)
        result.addcmul_(blur, torch.add(after + before, signal, alpha=-2))
        steepness.addcmul_(after - before, after - before)
    return result, steepness.sqrt_()


def _rescan(volume: Tensor, generator: torch.Generator) -> Tensor:
    signal = volume - volume.min()
    signal = signal * signal.sum() / signal.square().sum()
    result, steepness = _distorted(signal, BIAS_FIELD, BLUR, generator)
    ventricles = torch.from_numpy(region_shares()["ventricle"]).to(volume.device)
    ventricles = functional.interpolate(ventricles[None, None], volume.shape)[0, 0]
    result.addcmul_(_normal(generator, 1) * ventricles, steepness, value=HYDRATION / 2)
    for wave, size in enumerate(CONTRAST * _normal(generator, 4), 1):
        result.addcmul_(size, torch.sin(signal * (wave * math.pi / BRIGHTEST)), value=wave**-1.5)
    result.addcmul_(_normal(generator, *volume.shape), (4 * signal).clamp_(max=1), value=NOISE)
    return (result - result.mean()) / result.std()
