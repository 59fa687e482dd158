"""Running a packaged config as `python -m monai.bundle run` does."""

import logging
from collections.abc import Mapping
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow

from ...bundles import PACKAGED
from ..errors import RefusalError
from ..runtime import refusing_out_of_memory
from .settings import packaged_config

_MEMORY_REMEDIES = {
    "train.json": "Run it again with more free memory, a lower cache_gb or, in a study, fewer --workers. "
    "Or lower batch_size, in a new folder.",
    "inference.json": "Run it again with more free memory. CUDA_VISIBLE_DEVICES='' keeps it off the GPU.",
}


def run_config(name: str, overrides: Mapping[str, Any]) -> ConfigWorkflow:
    """Run `configs/<name>` with `overrides`, and return the workflow to read results from.

    Pass paths as `Path`: MONAI reads `@`, `$`, `%` and `#` in a string as its own syntax.
    """
    logging.getLogger(ConfigWorkflow.__module__).setLevel(logging.WARNING)
    workflow = ConfigWorkflow(str(PACKAGED / "configs" / name), workflow_type=None)
    for key, value in overrides.items():
        try:
            workflow.parser[key] = value
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise RefusalError(f"{name} has no setting {key!r}.") from error
    try:
        with refusing_out_of_memory(_MEMORY_REMEDIES.get(name, "Run it again with more free memory.")):
            workflow.initialize()
            workflow.run()
            workflow.finalize()
    except RuntimeError as error:
        raise _unwrapped(error)  # noqa: B904
    return workflow


def build_parts(name: str, overrides: Mapping[str, Any], *ids: str) -> list[Any]:
    """Return these ids of `configs/<name>`, built with `overrides`. Nothing is run."""
    parser = ConfigParser(packaged_config(name) | dict(overrides))
    try:
        return [parser.get_parsed_content(each) for each in ids]
    except RuntimeError as error:
        raise _unwrapped(error)  # noqa: B904


def _unwrapped(error: BaseException) -> BaseException:
    """MONAI wraps whatever a component or a transform raises. Find the cause that a user can act on."""
    outer = error
    while type(error) is RuntimeError and error.__cause__ is not None:
        wrapper, error = error, error.__cause__
        if isinstance(error, TypeError | ValueError) and str(wrapper).startswith("Failed to instantiate"):
            return RefusalError(f"A setting cannot be used: {error}.")
    return error if isinstance(error, RefusalError | OSError) else outer
