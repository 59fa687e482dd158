"""Training a decoder for an encoder that stays as it is."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lne.models import Decoder, Encoder, encode
from lne.models.anatomy.cubes import Draws, slope
from lne.models.anatomy.optimiser import QuickOptimiser
from lne.models.anatomy.tissue import anatomy_of
from lne.pipeline.runtime import tracked

HEADS_AT_ONCE, COPIES = 8, 12


def new_anatomies(volume: Tensor, seed: int) -> Tensor:
    """Return (COPIES, 1, 64, 64, 64): a volume in other shapes, with other sulci and ventricles."""
    heads = anatomy_of(volume.expand(COPIES, -1, -1, -1))
    draws = Draws(COPIES, 64, seed, volume.device)
    shape = draws.displacement(8, 0, 1.5) + slope(heads.ventricles, 5**2) * draws.between(-30, 30)[:, None]
    shape += slope(heads.tissue, 2**2) * draws.between(-3, 3)[:, None]
    return functional.instance_norm(heads.displaced(shape).signal[:, None])


def learn_decoder(encoder: Encoder, volumes: Tensor, steps: int) -> Decoder:
    """Return a decoder on the CPU, from new anatomies that are made of `volumes` (N, 64, 64, 64)."""
    images = torch.cat([new_anatomies(volume, seed) for seed, volume in enumerate(volumes)])
    features = encode(encoder, images.__getitem__, range(len(images))).to(volumes.device)
    torch.manual_seed(0)
    decoder, rng = Decoder(encoder).to(volumes.device), np.random.default_rng(0)
    # The features do not tell left from right, so the best guess is the mean of both.
    images = (images + images.flip(2)) / 2
    spread, typical = torch.std_mean(images[:, 0, 32:].flatten(1), 0)
    decoder.detail.load_state_dict({"gain": spread, "offset": typical})
    optimiser = QuickOptimiser(decoder, decoder.output, steps)
    for step in tracked(range(steps), steps, "Decoder"):
        chosen = rng.integers(len(images), size=HEADS_AT_ONCE)
        optimiser.step(functional.mse_loss(decoder(features[chosen]), images[chosen]).log(), step)
    return decoder.cpu().eval()
