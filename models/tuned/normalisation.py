"""Batch norm over chunks: gather the moments, then apply one scale and one shift for each channel."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .chunks import from_rows, rows


class Moments(NamedTuple):
    """Each channel's mean and variance over the `size` values that a batch has of it."""

    mean: Tensor
    variance: Tensor
    size: int


class _ColumnSums(torch.autograd.Function):
    """The sums of a table's columns and of their squares, with a gradient that takes one pass."""

    @staticmethod
    def forward(ctx: Any, table: Tensor) -> Tensor:
        ctx.save_for_backward(table)
        return torch.stack([table.sum(0), table.square().sum(0)])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return torch.addcmul(gradient[0], ctx.saved_tensors[0], 2 * gradient[1])


def column_sums(chunk: Tensor) -> Tensor:
    """Return the sums and the sums of squares (2, Z·C) of a chunk's `rows`."""
    return _ColumnSums.apply(rows(chunk))


def moments_of(sums: list[Tensor], channels: int, count: int) -> Moments | None:
    """Return the moments of `count` values a channel from the chunks' `column_sums`, if there are any."""
    if not sums:
        return None
    mean, square = torch.stack(sums).view(len(sums), 2, -1, channels).double().sum((0, 2)) / count
    return Moments(mean, square - mean**2, count)


def scale_and_shift(block: Any, moments: Moments | None) -> tuple[Tensor, Tensor]:
    """Return a and b such that a block's convolution and norm give a · (its convolution without bias) + b.

    Args:
        moments: of that convolution over the batch. They update the running ones, which None selects.
    """
    norm, bias = block.norm, block.conv.bias
    mean, variance = norm.running_mean, norm.running_var
    if moments is not None:
        mean, variance = (moments.mean + bias).to(bias.dtype), moments.variance.clamp(min=0).to(bias.dtype)
        with torch.no_grad():
            norm.num_batches_tracked += 1
            momentum = 1 / int(norm.num_batches_tracked) if norm.momentum is None else norm.momentum
            norm.running_mean.lerp_(mean, momentum)
            norm.running_var.lerp_(variance * moments.size / (moments.size - 1), momentum)
    scale = norm.weight * torch.rsqrt(variance + norm.eps)
    return scale, norm.bias + scale * (bias - mean)


class _Activate(torch.autograd.Function):
    """LeakyReLU(scale · table + shift), in place wherever the tensor is our own."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, scale: Tensor, shift: Tensor, slope: float) -> Tensor:
        result = functional.leaky_relu_(torch.addcmul(shift, table, scale), slope)
        ctx.save_for_backward(table, scale, result)
        ctx.slope = slope
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        table, scale, result = ctx.saved_tensors
        gradient = torch.ops.aten.leaky_relu_backward(gradient, result, ctx.slope, True)
        of_scale, of_shift = (gradient * table).sum(0), gradient.sum(0)
        return gradient.mul_(scale), of_scale, of_shift, None


def activate(block: Any, chunk: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Return the block's activation of scale · chunk + shift."""
    depth, slope = chunk.shape[4], block.activation.negative_slope
    table = _Activate.apply(rows(chunk), scale.repeat(depth), shift.repeat(depth), slope)
    return from_rows(table, chunk.shape)
