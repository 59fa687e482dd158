"""The last stage of training `lne`: fitting the encoder's ageing axis to the training pairs."""

from collections.abc import Callable
from copy import deepcopy

import numpy as np
import torch
from monai.networks.utils import eval_mode
from torch import Tensor

from ...models import (
    LATENT_SHAPE,
    MIN_SUBJECTS,
    SCANS_AT_ONCE,
    Encoder,
    Measures,
    ageing_axis,
    all_log_shares,
    full_precision,
    levels_of,
)
from ..runtime import logger
from .clusters import require_informative
from .pairs import PairDataset
from .rescan import RandRescan

RESCANS, RESCANS_PER_SCAN = 512, 2
MAX_PAIRS = 4000
"""A larger cohort is sampled, since the fit holds 70 KB for each pair and each scan."""


def with_axis(encoder: Encoder, pairs: PairDataset, seed: int) -> Encoder:
    """Return a copy of `encoder` whose z0 is the ageing axis, if the pairs show one."""
    encoder = deepcopy(encoder)
    if len(pairs.subjects) >= MIN_SUBJECTS:
        with full_precision():
            _fit(encoder, pairs, seed)
    if not encoder.axis.is_fitted:
        logger.info(
            f"The {len(pairs.subjects)} training subjects show no common direction of ageing, so the model "
            "has no ageing axis and gives no pace. More subjects or longer follow-up may show one."
        )
    return encoder


def _fit(encoder: Encoder, pairs: PairDataset, seed: int) -> None:
    groups, every = pairs.describe(pairs.of_some_subjects(MAX_PAIRS, seed))
    scans, device = np.concatenate(groups), encoder.axis.weight.device
    order = np.random.default_rng(seed).permutation(len(scans))
    levels = levels_of(torch.cat(pairs.read(scans[order[:32]].tolist())).to(device))

    def measured(chosen: np.ndarray, change: Callable[[Tensor], Tensor]) -> Measures:
        features, shares = [], []
        with eval_mode(encoder):
            for part in torch.from_numpy(chosen).split(SCANS_AT_ONCE):
                images = change(torch.cat(pairs.read(part.tolist())).to(device))[:, None]
                features.append(encoder.features(images).cpu())
                shares += [all_log_shares(image, levels).cpu() for image in images]
        return Measures(torch.cat(features), torch.cat(shares))

    found, again = measured(scans, torch.clone), torch.from_numpy(np.tile(order, RESCANS_PER_SCAN)[:RESCANS])
    require_informative(found.features)
    (rescan := RandRescan()).set_random_state(seed)
    rescans = measured(scans[again], rescan).less(found.rows(again))
    change = found.rows(every.second).less(found.rows(every.first))
    subject = every.subject.unique(return_inverse=True)[1]
    if (weights := ageing_axis(_symmetric(change), every.interval, subject, _symmetric(rescans))) is not None:
        encoder.axis.set(weights, levels, found)


def _symmetric(measures: Measures) -> Measures:
    """Average each region with its mirror image, which halves what the axis has to estimate."""
    features = measures.features
    return measures._replace(features=(features + features.view(-1, *LATENT_SHAPE).flip(2).flatten(1)) / 2)
