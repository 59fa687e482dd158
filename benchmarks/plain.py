"""The baselines: the paper transcribed into PyTorch, as a competent user would run it or with no tuning."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

BASELINES = {"Plain network, competent": True, "Plain network, untuned": False}
"""The competent user puts channels last and fuses Adam, and on a GPU uses mixed precision too."""


def layout(competent: bool) -> torch.memory_format:
    return torch.channels_last_3d if competent else torch.contiguous_format


def _blocks(channels: tuple[int, ...], resize: nn.Module) -> list[nn.Module]:
    return [
        layer
        for before, after in pairwise(channels)
        for layer in (
            nn.Conv3d(before, after, 3, padding=1),
            nn.BatchNorm3d(after),
            nn.LeakyReLU(0.2, inplace=True),
            resize,
        )
    ]


def plain_encoder() -> nn.Module:
    return nn.Sequential(*_blocks((1, 16, 32, 64, 16), nn.MaxPool3d(2)), nn.Flatten())


def plain_decoder() -> nn.Module:
    upsample = nn.Upsample(scale_factor=2, mode="trilinear", align_corners=True)
    blocks = _blocks((16, 64, 32, 16, 16), upsample)
    return nn.Sequential(nn.Unflatten(1, (16, 4, 4, 4)), *blocks, nn.Conv3d(16, 1, 3, padding=1))


def plain_loss(encoder: nn.Module, decoder: nn.Module, x1: Tensor, x2: Tensor, centroids: Tensor) -> Tensor:
    """Eq. 7 for pairs a year apart, all in the first cluster."""
    z = encoder(torch.cat([x1, x2]))
    (z1, z2), (decoded1, decoded2) = z.chunk(2), decoder(z).chunk(2)
    reconstruction = functional.mse_loss(decoded1, x1) + functional.mse_loss(decoded2, x2)
    logits = functional.normalize(z1) @ centroids.T / 0.2
    proto_nce = functional.cross_entropy(logits, torch.zeros(len(z1), dtype=torch.long, device=z.device))
    distances = torch.cdist(z1, z1).detach().fill_diagonal_(torch.inf)
    nearest, who = distances.topk(min(5, len(z1) - 1), largest=False)
    sigma = (nearest[:, -1:] - nearest[:, :1]).clamp(min=1e-6)
    dh = (torch.softmax(-(nearest**2) / (2 * sigma**2), 1)[..., None] * (z2 - z1)[who]).sum(1)
    return reconstruction + proto_nce + (1 - functional.cosine_similarity(z2 - z1, dh)).mean()
