"""The last stage of training `lne`: fitting the encoder's ageing axis to the training pairs."""

from copy import deepcopy

import numpy as np
import torch
from monai.networks.utils import eval_mode

from ...models import Encoder
from ...models.axis import MIN_SUBJECTS, ageing_axis
from ...models.networks import LATENT_SHAPE
from ..progress import console
from .clusters import SCANS_AT_ONCE, encode
from .pairs import PairDataset
from .rescan import RandRescan

RESCANS, RESCANS_PER_SCAN = 512, 3


def with_axis(encoder: Encoder, pairs: PairDataset, seed: int) -> Encoder:
    """Return a copy of `encoder` whose z0 is the ageing axis, if the pairs show one."""
    encoder, weight = deepcopy(encoder), None
    if len(pairs.subjects) >= MIN_SUBJECTS:
        groups, every = pairs.describe(range(len(pairs)))
        scans = [scan for group in groups for scan in group]
        # The axis weighs features against each other more finely than TF32 keeps them.
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            features = encode(encoder, pairs, scans)
            rescans = _rescans(encoder, pairs, scans, features, seed)
        early, late = every.ends(features)
        weight = ageing_axis(_symmetric(late - early), every.interval, every.subject, _symmetric(rescans))
    if weight is None:
        console.print(
            f"The {len(pairs.subjects)} training subjects show no common direction of ageing, so the model "
            "has no ageing axis and gives no pace. More subjects or longer follow-up may show one."
        )
    else:
        encoder.axis.set(weight, features)
    return encoder


def _symmetric(features: torch.Tensor) -> torch.Tensor:
    """Average each region with its mirror image, which halves what the axis has to estimate."""
    return (features + features.view(-1, *LATENT_SHAPE).flip(2).flatten(1)) / 2


def _rescans(
    encoder: Encoder, pairs: PairDataset, scans: list[int], features: torch.Tensor, seed: int
) -> torch.Tensor:
    """Return how the `features` of some of the `scans` move when each is scanned again."""
    rows = np.tile(np.random.default_rng(seed).permutation(len(scans)), RESCANS_PER_SCAN)[:RESCANS]
    rescan, device, again = RandRescan(), encoder.axis.weight.device, []
    rescan.set_random_state(seed)
    with eval_mode(encoder):
        for start in range(0, len(rows), SCANS_AT_ONCE):
            volumes = torch.cat(pairs.read([scans[row] for row in rows[start : start + SCANS_AT_ONCE]]))
            again.append(encoder(rescan(volumes.to(device))[:, None]).cpu())
    return torch.cat(again) - features[rows]
