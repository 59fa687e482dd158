"""Choosing a method, and which of the train config's settings it uses."""

from collections.abc import Mapping
from typing import Any

from ...models import Encoder, Method, build_method, settings_of
from ...preprocessing import T1W, Modality
from ..bundle import packaged_config
from ..errors import RefusalError
from ..model import Model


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
    encoder: Encoder,
    settings: Mapping[str, Any],
    modality: Modality = T1W,
    init: Model | None = None,
) -> Method:
    """Build a method, from `init` if given. A changed setting that it would ignore is refused."""
    if init is not None:
        init.require_modality(modality)
        encoder.blocks.load_state_dict(init.encoder.blocks.state_dict())
    available = {**settings, "histogram_levels": modality.histogram_levels, "pretrained": init is not None}
    method, defaults = build_method(name, encoder, available), method_defaults()
    for key in sorted(unused_settings(name, method)):
        if settings.get(key, defaults[key]) != defaults[key]:
            raise RefusalError(f"The method {name} does not use the setting {key}. Leave it out.")
    return method
