"""The decoder, upsampling by matrix products, and with no 16 × 64³ tensor before its output."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..precision import in_full_precision
from .chunks import split
from .normalisation import activate, column_sums, moments_of, scale_and_shift


@cache
def _interpolation(size: int, dtype: torch.dtype) -> Tensor:
    """Return the (2·size, size) matrix of linear upsampling with aligned corners."""
    with torch.inference_mode(False):
        identity = torch.eye(size, dtype=dtype)[None]
        return functional.interpolate(identity, 2 * size, mode="linear", align_corners=True)[0].T.contiguous()


def _times(matrix: Tensor, batch: Tensor) -> Tensor:
    return torch.bmm(matrix.expand(len(batch), -1, -1), batch)


def _upsample(features: Tensor) -> Tensor:
    """Trilinear upsampling of cubes is linear upsampling along each axis in turn."""
    count, channels, size = features.shape[:3]
    matrix = _interpolation(size, features.dtype)
    result = features.permute(0, 2, 3, 4, 1)
    for leading in (count * size * size, count * size, count):
        result = _times(matrix, result.reshape(leading, size, -1))
    return result.view(count, *(2 * size,) * 3, channels).permute(0, 4, 1, 2, 3)


def _upsample_and_convolve(features: Tensor, conv: Any) -> Tensor:
    """Mix the channels for each of the 27 taps first, then upsample, shift and add along each axis."""
    count, channels, size = features.shape[:3]
    shifted = functional.pad(_interpolation(size, features.dtype), (0, 0, 1, 1))
    matrix = torch.cat([shifted[tap : tap + 2 * size] for tap in range(3)], dim=1)
    taps = conv.weight[0].permute(3, 2, 1, 0).reshape(27, channels)
    # The axes, slowest first, after each line: kz ky kx X Y Z; kz ky x Y Z; kz x y Z; x y z.
    result = _times(taps, features.flatten(2))
    result = _times(matrix, result.view(count * 9, 3 * size, -1))
    result = result.view(count * 3, 3, 2 * size, -1).transpose(1, 2).reshape(-1, 3 * size, size)
    result = _times(matrix, result).view(count, 3, -1, size).transpose(1, 2).reshape(-1, 3 * size)
    return torch.addmm(conv.bias, result, matrix.T).view(count, 1, *(2 * size,) * 3)


def _normalised(block: Any, chunks: list[Tensor]) -> tuple[list[Tensor], Tensor, Tensor]:
    """Upsample and convolve each chunk, and find the block's scale and shift for them."""
    weight = block.conv.weight.to(memory_format=torch.channels_last_3d)
    convolved, sums = [], []
    for chunk in chunks:
        convolved.append(functional.conv3d(_upsample(chunk), weight, padding=1))
        if block.norm.training:
            sums.append(column_sums(convolved[-1]))
    size = sum(chunk[:, 0].numel() for chunk in convolved)
    return convolved, *scale_and_shift(block, moments_of(sums, len(weight), size))


@in_full_precision
def tuned_decoder(blocks: Any, output: nn.Conv3d, features: Tensor) -> Tensor:
    """Return what `blocks` in turn, and then `output`, make of `features`."""
    first, second, third, last = blocks
    features = first.activation(first.norm(first.conv(features)))
    features = second.activation(second.norm(second.conv(_upsample(features))))
    chunks, scale, shift = _normalised(third, split(features))
    chunks, scale, shift = _normalised(last, [activate(third, chunk, scale, shift) for chunk in chunks])
    volumes = [_upsample_and_convolve(activate(last, chunk, scale, shift), output) for chunk in chunks]
    return torch.cat(volumes)
