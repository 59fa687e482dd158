"""Choosing a method, and which of the train config's settings it uses."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from ...models import TISSUE_WEIGHTS, Method, build_method, settings_of
from ...preprocessing import GRID_SIZE, T1W, Modality
from ..bundle import packaged_config
from ..errors import RefusalError
from ..model import CHECKPOINT, Model, read_tensors
from ..store import shareable_logger
from .anatomy import can_learn_anatomy, checked_steps
from .network import as_encoder


def method_defaults() -> dict[str, Any]:
    """Return the settings that only some methods use, as the packaged config has them."""
    config = packaged_config("train.json")
    return {key: config[key] for key in config["parts"]["settings"]}


def unused_settings(name: str, method: Method) -> set[str]:
    """Return those of `method_defaults` that have no effect on this method."""
    unused = method_defaults().keys() - set(settings_of(name))
    return unused - {"subjects_per_cluster"} if method.clusters else unused


def method_parts(
    *,
    name: str,
    encoder: nn.Module,
    settings: Mapping[str, Any],
    modality: Modality = T1W,
    size: int = GRID_SIZE,
    init: Model | None = None,
    anatomy_steps: int = 0,
    folder: str | Path | None = None,
) -> Method:
    """Build a method around any network, from `init` if given. A setting it would ignore is refused.

    Args:
        anatomy_steps: above 0, a method that can learn anatomy gets a `TissueNetwork` for the paper's blocks.
        folder: the run's. One that has begun keeps its kind of network.
    """
    if init is not None:
        init.require_modality(modality)
    encoder = as_encoder(encoder, size, init)
    if encoder.network is not None and not encoder.measures_tissue and "histogram_start" in settings_of(name):
        shareable_logger.info(
            "The histogram start is for the paper's encoder, so this one trains without it."
        )
    available = {**settings, "histogram_levels": modality.histogram_levels, "pretrained": init is not None}
    method, defaults = build_method(name, encoder, available), method_defaults()
    wants_tissue = checked_steps(anatomy_steps) > 0 and method.may_learn_start
    wants_tissue &= can_learn_anatomy(modality, size)
    if folder is not None and (checkpoint := Path(str(folder)) / CHECKPOINT).exists():
        wants_tissue = any(TISSUE_WEIGHTS in weight for weight in read_tensors(checkpoint)["network"])
    if wants_tissue:
        encoder.take_tissue_network()
        method = build_method(name, encoder, available)
    for key in sorted(unused_settings(name, method)):
        if settings.get(key, defaults[key]) != defaults[key]:
            raise RefusalError(f"The method {name} does not use the setting {key}. Leave it out.")
    return method
