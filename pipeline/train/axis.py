"""The last stage of training `lne`: fitting the encoder's ageing axis to the training pairs."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from ...models import (
    MIN_SUBJECTS,
    RIDGE,
    Encoder,
    Measures,
    ageing_axis,
    encode,
    full_precision,
    intensity_levels,
    regional_histograms,
)
from ..dataset import keeps_fa_scale, modality_of
from ..store import shareable_logger
from .pairs import PairDataset
from .rescan import RandFaRescan, RandRescan
from .summary import require_informative

RESCANS, RESCANS_PER_SCAN = 512, 2
"""The most rescans that are simulated in all, and of one scan."""
SCANS_FOR_LEVELS = 32
MAX_PAIRS = 4000
"""A larger cohort is sampled, since the fit holds 70 KB for each pair and each scan."""
TISSUE_RIDGE, TISSUE_GAIN = 0.005, 3
"""Amounts of tissue age so plainly that a closer fit finds only one person's way to age. They also change
with how a head lies, so the axis leans more on the histograms."""
FA_RIDGE = 0.05
"""A visit's error in white matter's FA looks like maturation. With the small ridge that suits T1w, the fit
would cancel each training subject's errors, and the maturation with them."""


def with_axis(encoder: Encoder, dataset: PairDataset, seed: int, recipe: str = "") -> Encoder:
    """Return a copy of `encoder` whose z0 is the ageing axis, if the pairs show one.

    Args:
        recipe: how the volumes were preprocessed. Without it they count as T1-weighted.
    """
    encoder, is_fa = deepcopy(encoder), keeps_fa_scale(recipe)
    if modality_of(recipe).is_fa and not is_fa:
        shareable_logger.warning(
            "An earlier lne z-scored these FA volumes, which removed most of their change, so a pace from "
            "them is mostly noise. Preprocess the scans again."
        )
    if len(dataset.subjects) >= MIN_SUBJECTS:
        _fit(encoder, dataset, seed, is_fa)
    if not encoder.axis.is_fitted:
        shareable_logger.info(
            f"The {len(dataset.subjects)} training subjects show no common direction of ageing, so the model "
            "has no ageing axis and gives no pace. More subjects or longer follow-up may show one."
        )
    return encoder


@full_precision()
def _fit(encoder: Encoder, dataset: PairDataset, seed: int, is_fa: bool) -> None:
    groups, pairs = dataset.index(dataset.sample(MAX_PAIRS, seed))
    scans = np.concatenate(groups)
    order = np.random.default_rng(seed).permutation(len(scans))
    levels = intensity_levels(dataset.volumes(scans[order[:SCANS_FOR_LEVELS]]).to(encoder.axis.weight.device))

    def measure(numbers: np.ndarray, rescan: RandRescan | None = None) -> Measures:
        def side_by_side(images: Tensor) -> Tensor:
            images = images if rescan is None else rescan(images[:, 0])[:, None]
            histograms = torch.cat([regional_histograms(image, levels) for image in images])
            return torch.cat([encoder.features(images), histograms.flatten(1)], 1)

        features, histograms = encode(encoder, dataset.volumes, numbers, side_by_side).tensor_split(
            [encoder.latent_size], 1
        )
        return Measures(features.contiguous(), histograms.unflatten(1, (-1, len(levels))).contiguous())

    measures = measure(scans)
    require_informative(measures.features)
    rescan = RandFaRescan() if is_fa else RandRescan()
    repeated = torch.from_numpy(np.tile(order, RESCANS_PER_SCAN)[:RESCANS])
    rescan.set_random_state(seed)
    noise = measure(scans[repeated], rescan).minus(measures.rows(repeated))
    change = measures.rows(pairs.second).minus(measures.rows(pairs.first))
    if encoder.network is None:
        change, noise = (_symmetric(each, encoder.latent_shape) for each in (change, noise))
    subject = pairs.subject.unique(return_inverse=True)[1]
    ridge, gain = FA_RIDGE if is_fa else RIDGE, 1
    if encoder.measures_tissue:
        ridge, gain = TISSUE_RIDGE, TISSUE_GAIN
    weights = ageing_axis(change, pairs.interval, subject, noise, ridge, gain)
    if weights is not None:
        encoder.axis.set(weights, levels, measures)


def _symmetric(measures: Measures, shape: list[int]) -> Measures:
    """Average each of the blocks' features with its mirror image. That halves what the axis must estimate."""
    features = measures.features
    return measures._replace(features=(features + features.view(-1, *shape).flip(2).flatten(1)) / 2)
