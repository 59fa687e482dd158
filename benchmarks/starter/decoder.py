"""Training a decoder for an encoder that stays as it is."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lne.models import Decoder, Encoder
from lne.models.anatomy.cubes import Draws, slope
from lne.models.anatomy.tissue import anatomy_of

HEADS_AT_ONCE = 16


def learn_decoder(encoder: Encoder, volumes: Tensor, steps: int) -> Decoder:
    """Return a decoder on the CPU, from new anatomies that are made of `volumes` (N, 64, 64, 64)."""
    device, rng = volumes.device, np.random.default_rng(0)
    torch.manual_seed(0)
    encoder, decoder = encoder.to(device).eval(), Decoder().to(device)
    optimizer = torch.optim.Adam(decoder.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps, pct_start=0.1)
    for step in range(steps):
        chosen = volumes[rng.integers(len(volumes), size=HEADS_AT_ONCE)]
        heads = anatomy_of(chosen.flip(1) if step % 2 else chosen)
        draws = Draws(HEADS_AT_ONCE, 64, step, device)
        widening = slope(heads.ventricles, 5**2) * draws.between(-30, 30)[:, None]
        images = heads.displaced(draws.displacement(8, 0, 1.5) + widening).signal
        images = functional.instance_norm(images[:, None])
        with torch.no_grad():
            features = encoder.features(images)
        with torch.autocast("cuda", torch.bfloat16, enabled=device.type == "cuda"):
            loss = functional.mse_loss(decoder(features), images)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
    return decoder.cpu().eval()
