"""The encoder that a config's `network_def` gives, and the description by which a model builds it again."""

import json
from typing import Any

import torch
from monai.bundle import ConfigParser
from torch import nn

from ...models import Encoder
from ...preprocessing import GRID_SIZE
from ..bundle import running_workflow
from ..errors import RefusalError
from ..model import TRUSTED, Model, network_from_config, safe_name, trust_mark
from ..runtime import logger

NETWORK_ID = "network_def"


def as_encoder(network: nn.Module, size: int, init: Model | None) -> Encoder:
    """Return any network as an `Encoder` for volumes of this edge, with the weights of `init` if given."""
    if not isinstance(network, nn.Module):
        raise TypeError(f"{NETWORK_ID} must be a torch module, got {type(network).__name__}")
    if type(network) is not Encoder:
        encoder = Encoder(size, network)
    else:
        encoder = network if network.size == size else Encoder(size, network.network)
    if init is not None:
        if init.encoder.measures_tissue:
            encoder.take_tissue_network()
        if _shapes(_layers(encoder)) != _shapes(_layers(init.encoder)):
            raise RefusalError(f"init has another network. Give the {NETWORK_ID} that it was trained with.")
        _layers(encoder).load_state_dict(_layers(init.encoder).state_dict())
    return encoder


def _layers(encoder: Encoder) -> nn.Module:
    return encoder.blocks if encoder.network is None else encoder.network


def _shapes(network: nn.Module) -> dict[str, torch.Size]:
    return {name: value.shape for name, value in network.state_dict().items()}


def description_of(encoder: Encoder) -> dict[str, Any]:
    """Return what `build_encoder` needs for the running config's encoder. For the default, that is nothing.

    Raises:
        RefusalError: the network could not be built again. It is better to know that before training.
    """
    description: dict[str, Any] = {} if encoder.size == GRID_SIZE else {"size": encoder.size}
    if encoder.network is None or encoder.measures_tissue:
        return description
    parser = running_workflow().parser
    config = _standing_alone(parser, NETWORK_ID)
    if isinstance(config, dict) and parser.get_parsed_content(NETWORK_ID) is not encoder.network:
        config = config.get("network")  # The config has wrapped it in an Encoder itself.
    try:
        config = json.loads(json.dumps(config))
        with torch.random.fork_rng([]):
            _layers(Encoder(encoder.size, network_from_config(config))).load_state_dict(
                _layers(encoder).state_dict()
            )
    except (RuntimeError, TypeError, ValueError, AttributeError) as error:
        raise RefusalError(
            f"The model could not build its {NETWORK_ID} again from the config alone. Write it with a "
            "_target_ that can be imported, and with numbers, text and lists as arguments."
        ) from error
    if safe_name(config) is None:
        logger.info(f"This network is code, so using the model takes {TRUSTED}={trust_mark(config)}")
    return description | {"network": config}


def _standing_alone(parser: ConfigParser, name: str) -> Any:
    """Return a part of a config with its references filled in, and expressions that give numbers."""
    config = parser[name]
    if isinstance(config, dict):
        return {key: _standing_alone(parser, f"{name}::{key}") for key in config}
    if isinstance(config, list):
        return [_standing_alone(parser, f"{name}::{index}") for index in range(len(config))]
    if isinstance(config, str) and config.startswith("@"):
        return _standing_alone(parser, config[1:])
    if isinstance(config, str) and config.startswith("$"):
        value = parser.get_parsed_content(name)
        is_numbers = all(
            isinstance(each, int | float) for each in (value if type(value) in (list, tuple) else [value])
        )
        return value if is_numbers else config
    return config
