"""The histogram start, and the anchor that keeps the encoder near it."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch import nn
from torch.nn import functional
from torch.optim.swa_utils import update_bn

from lne.models import Encoder
from lne.models.ageing.anchor import Anchor
from lne.models.ageing.histogram_start import start_from_histograms
from lne.preprocessing import T1W


def pooled(volume, pick=np.max):
    half = len(volume) // 2
    return pick(volume.reshape(half, 2, half, 2, half, 2), axis=(1, 3, 5))


def smoothed(volume, taps):
    for axis in range(3):
        volume = ndimage.convolve1d(volume, taps, axis, mode="constant")
    return volume


def test_each_channel_is_a_smoothed_bin_of_the_regions_histogram():
    images = functional.interpolate(torch.randn(2, 1, 8, 8, 8), 64, mode="trilinear")
    images = (images - images.mean()) / images.std()
    encoder = Encoder()
    start_from_histograms(encoder, T1W.histogram_levels)
    update_bn([images], encoder)
    with torch.no_grad():
        first, second = encoder.eval().blocks[:2]
        found = second.resize(second.norm(second.conv(first(images))))
        z = encoder(images).view(2, 16, 4, 4, 4)
    for side, pick in enumerate((np.max, np.min)):
        for level in range(1, 7):
            tents = [
                np.interp(
                    pooled(each[0].numpy(), pick), T1W.histogram_levels, (1 - 2 * side) * np.eye(8)[level]
                )
                for each in images
            ]
            expected, channel = (
                np.array([pooled(smoothed(each, [1, 2, 1])) for each in tents]),
                8 * side + level,
            )
            assert np.corrcoef(found[:, channel].ravel(), expected.ravel())[0, 1] > 0.9999
            # The batch norms' shift meets the padding at the faces, so only the middle is exact.
            expected = np.array(
                [pooled(smoothed(pooled(smoothed(each, [1, 2, 1])), [1, 1, 1])) for each in expected]
            )
            middle = np.s_[:, 1:3, 1:3, 1:3]
            assert np.corrcoef(z[:, channel][middle].ravel(), expected[middle].ravel())[0, 1] > 0.98


def test_only_the_last_two_blocks_learn():
    encoder = Encoder()
    start_from_histograms(encoder, T1W.histogram_levels)
    encoder(torch.randn(2, 1, 64, 64, 64)).square().sum().backward()
    learning = {name.split(".")[1] for name, each in encoder.named_parameters() if each.grad is not None}
    assert learning == {"2", "3"}


def test_the_anchor_sums_each_tensors_relative_squared_distance():
    moving, other, zero = (nn.Parameter(torch.tensor(each)) for each in ([3.0, 4.0], [2.0], [0.0]))
    anchor = Anchor([moving, other, zero, nn.Parameter(torch.ones(1), requires_grad=False)])
    assert anchor() == 0
    with torch.no_grad():
        for each in (moving, other, zero):
            each += 1
    assert anchor().item() == pytest.approx(2 / 25 + 1 / 4)
    anchor().backward()
    torch.testing.assert_close(moving.grad, torch.full((2,), 2 / 25))
