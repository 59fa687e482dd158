"""The encoder, pooling before it normalises and activates, which then see an eighth of the voxels."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv3d_weight

from ..precision import in_full_precision
from .chunks import split
from .normalisation import Moments, activate, column_sums, moments_of, scale_and_shift
from .patches import patch_moments

SLAB = 8
"""With no gradient to keep, the first block takes two slabs of so many planes at a time."""


def _pool(features: Tensor) -> Tensor:
    """Max-pool by 2. torch always finds where each maximum was, which only a gradient needs."""
    if features.requires_grad:
        return functional.max_pool3d(features, 2)
    for axis in (2, 3, 4):
        features = torch.maximum(*features.unflatten(axis, (-1, 2)).unbind(axis + 1))
    return features


def _halves(image: Tensor) -> Tensor:
    """Return a padded (1, X, Y, Z) image as a batch of two overlapping halves, which oneDNN will take."""
    half = image.shape[1] // 2
    padded = functional.pad(image[0], (1,) * 6)
    return torch.stack([padded[: half + 2], padded[half:]])[..., None].permute(0, 4, 1, 2, 3)


class _FirstBlock(torch.autograd.Function):
    """Convolve, pool and activate a scan at a time, keeping only where each maximum was."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor, bias: Tensor, slope: float) -> Tensor:
        size = [length // 2 for length in images.shape[2:]]
        result = images.new_empty(len(images), *size, len(weight))
        maxima = []
        for image, target in zip(images, result, strict=True):
            convolved = functional.conv3d(_halves(image), weight, bias)
            pooled, where = functional.max_pool3d(convolved, 2, return_indices=True)
            torch.maximum(pooled, slope * pooled, out=_as_halves(target))
            maxima.append(where.int())
            del convolved
        result = result.permute(0, 4, 1, 2, 3)
        ctx.save_for_backward(images, weight, result, *maxima)
        ctx.slope = slope
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor, None]:
        images, weight, result, *maxima = ctx.saved_tensors
        gradient = torch.ops.aten.leaky_relu_backward(gradient, result, ctx.slope, True)
        gradient = gradient.permute(0, 2, 3, 4, 1)
        of_weight, of_bias = torch.zeros_like(weight), gradient.flatten(0, 2).sum(0).sum(0)
        spread = images.new_empty(*images.shape[2:], len(weight))
        for image, pooled, where in zip(images, gradient, maxima, strict=True):
            where = where.permute(0, 2, 3, 4, 1).reshape(2, -1, len(weight)).long()
            spread.zero_().view(2, -1, len(weight)).scatter_(1, where, pooled.reshape(where.shape))
            of_weight += conv3d_weight(_halves(image), weight.shape, _as_halves(spread))
        return None, of_weight, of_bias, None


def _as_halves(features: Tensor) -> Tensor:
    """View one scan's (X, Y, Z, C) features in the shape that a convolution of its `_halves` has."""
    return features.unflatten(0, (2, -1)).permute(0, 4, 1, 2, 3)


def _in_slabs(images: Tensor, weight: Tensor, bias: Tensor, slope: float) -> Tensor:
    """`_FirstBlock` without a gradient, in pieces that stay in the processor's cache."""
    slabs = functional.pad(images, (1,) * 6).unfold(2, SLAB + 2, SLAB).permute(0, 2, 5, 3, 4, 1).flatten(0, 1)
    parts = (functional.conv3d(part.permute(0, 4, 1, 2, 3), weight, bias) for part in slabs.split(2))
    pooled = torch.cat([_pool(part).permute(0, 2, 3, 4, 1) for part in parts])
    activated = functional.leaky_relu_(pooled, slope)
    return activated.view(len(images), -1, *pooled.shape[2:]).permute(0, 4, 1, 2, 3)


def _first_block(block: Any, images: Tensor) -> list[Tensor]:
    moments = None
    if block.norm.training:
        mean, covariance = patch_moments(images)
        filters = block.conv.weight.flatten(1).double()
        moments = Moments(filters @ mean, (filters @ covariance * filters).sum(1), images.numel())
    scale, shift = scale_and_shift(block, moments)
    weight = (block.conv.weight * scale.view(-1, 1, 1, 1, 1)).to(memory_format=torch.channels_last_3d)
    route = _FirstBlock.apply if weight.requires_grad or shift.requires_grad else _in_slabs
    return [route(chunk, weight, shift, block.activation.negative_slope) for chunk in split(images)]


def _later_block(block: Any, chunks: list[Tensor]) -> list[Tensor]:
    # A negative scale turns the largest value into the smallest, so such filters are negated first.
    sign = torch.where(block.norm.weight < 0, -1, 1)
    weight = (block.conv.weight * sign.view(-1, 1, 1, 1, 1)).to(memory_format=torch.channels_last_3d)
    pooled, sums, size = [], [], 0
    for chunk in chunks:
        convolved = functional.conv3d(chunk, weight, padding=1)
        pooled.append(_pool(convolved))
        if block.norm.training:
            sums.append(column_sums(convolved))
            size += convolved[:, 0].numel()
    moments = moments_of(sums, len(sign), size)
    scale, shift = scale_and_shift(block, moments and moments._replace(mean=moments.mean * sign))
    return [activate(block, chunk, scale * sign, shift) for chunk in pooled]


@in_full_precision
def tuned_encoder(blocks: nn.ModuleList, images: Tensor) -> Tensor:
    """Return what `blocks` make of `images` in turn. No gradient reaches the images."""
    first, *middle, last = blocks
    chunks = _first_block(first, images)
    for block in middle:
        chunks = _later_block(block, chunks)
    return last(torch.cat(chunks))
