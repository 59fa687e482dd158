"""The paper's encoder and decoder.

The modules say what is computed. On a CPU, `forward` gets the same numbers by the faster route in `tuned`.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from .axis import AgeingAxis
from .tuned import tuned_decoder, tuned_encoder

VOLUME_SHAPE = (1, 64, 64, 64)
LATENT_SHAPE = (16, 4, 4, 4)
LATENT_SIZE = 1024


class Block(nn.Sequential):
    """A 3³ convolution, batch norm, LeakyReLU(0.2) and a resize by 2."""

    def __init__(self, channels_in: int, channels_out: int, resize: nn.Module) -> None:
        super().__init__()
        self.conv = nn.Conv3d(channels_in, channels_out, 3, padding=1)
        self.norm = nn.BatchNorm3d(channels_out)
        self.activation = nn.LeakyReLU(0.2, inplace=True)
        self.resize = resize


def _is_tuned_for(batch: Tensor) -> bool:
    """Exporters, autocast and GPUs get the modules as they stand."""
    exporting = torch.jit.is_tracing() or torch.compiler.is_compiling()
    on_cpu = batch.device.type == "cpu" and not torch.is_autocast_enabled("cpu")
    return on_cpu and not exporting and batch.dtype in (torch.float32, torch.float64) and len(batch) > 0


def _plain_tensor(batch: Tensor, shape: tuple[int, ...]) -> Tensor:
    if batch.shape[1:] != shape:
        raise ValueError(
            f"expected a batch of shape (B, {', '.join(map(str, shape))}), got {tuple(batch.shape)}"
        )
    # A MetaTensor would copy its metadata at every operation, and describe a grid that z is not on.
    return batch.as_tensor() if hasattr(batch, "as_tensor") else batch


class Encoder(nn.Module):
    """Volumes (B, 1, 64, 64, 64) to latent vectors z (B, 1024).

    `blocks` are the paper's. `axis` learns nothing by gradient, and is the identity until `lne` fits it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(*pair, nn.MaxPool3d(2)) for pair in pairwise((1, 16, 32, 64, 16)))
        self.axis = AgeingAxis(LATENT_SIZE)

    def forward(self, images: Tensor) -> Tensor:
        images = _plain_tensor(images, VOLUME_SHAPE)
        return self.axis(self.features(images), images)

    def features(self, images: Tensor) -> Tensor:
        """Return the last block's output (B, 1024)."""
        images = _plain_tensor(images, VOLUME_SHAPE)
        if _is_tuned_for(images) and not images.requires_grad:
            return tuned_encoder(self.blocks, images).flatten(1)
        features = images.to(memory_format=torch.channels_last_3d)
        for block in self.blocks[:-1]:
            features = block(features)
        # Two visits' z differ by about 1 %, so z itself is never rounded to half precision.
        with torch.autocast(images.device.type, enabled=False):
            return self.blocks[-1](features.to(next(self.parameters()).dtype)).flatten(1)


class Decoder(nn.Module):
    """Latent vectors z (B, 1024) to volumes (B, 1, 64, 64, 64)."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            Block(*pair, nn.Upsample(scale_factor=2, mode="trilinear", align_corners=True))
            for pair in pairwise((16, 64, 32, 16, 16))
        )
        self.output = nn.Conv3d(16, 1, 3, padding=1)

    def forward(self, z: Tensor) -> Tensor:
        features = _plain_tensor(z, (LATENT_SIZE,)).reshape(-1, *LATENT_SHAPE)
        features = features.contiguous(memory_format=torch.channels_last_3d)
        if _is_tuned_for(features):
            return tuned_decoder(self.blocks, self.output, features)
        for block in self.blocks:
            features = block(features)
        return self.output(features)
