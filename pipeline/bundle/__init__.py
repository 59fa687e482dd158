"""The MONAI bundle: where it is packaged, and running its configs."""

from .files import (
    CARD,
    DECODER,
    FINGERPRINTS,
    HEADS,
    INFERENCE,
    LICENCE,
    METADATA,
    PARTS,
    STARTER,
    WEIGHTS,
    copy_bundle,
    packaged_config,
    parts_of,
    remove_starter,
    with_data_source,
    with_encoder,
)
from .runner import build_parts, run_config, running_workflow
from .settings import check_device, check_kinds

__all__ = [
    "CARD",
    "DECODER",
    "FINGERPRINTS",
    "HEADS",
    "INFERENCE",
    "LICENCE",
    "METADATA",
    "PARTS",
    "STARTER",
    "WEIGHTS",
    "build_parts",
    "check_device",
    "check_kinds",
    "copy_bundle",
    "packaged_config",
    "parts_of",
    "remove_starter",
    "run_config",
    "running_workflow",
    "with_data_source",
    "with_encoder",
]
