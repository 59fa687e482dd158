"""Running a packaged config as `python -m monai.bundle run` does."""

import logging
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow

from ...bundles import PACKAGED
from ..errors import RefusalError
from ..runtime import refusing_out_of_memory
from .files import packaged_config

_MEMORY_REMEDIES = {
    "train.json": "Run it again with more free memory, a lower cache_gb or, in a study, fewer --workers. "
    "Or lower batch_size, in a new folder.",
    "inference.json": "Run it again with more free memory. CUDA_VISIBLE_DEVICES='' keeps it off the GPU.",
}
_WORKFLOW: ContextVar[ConfigWorkflow | None] = ContextVar("workflow", default=None)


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
    token = _WORKFLOW.set(workflow)
    try:
        with _raising_causes(), refusing_out_of_memory(_MEMORY_REMEDIES[name]):
            workflow.initialize()
            workflow.run()
            workflow.finalize()
    finally:
        _WORKFLOW.reset(token)
    return workflow


def running_workflow() -> ConfigWorkflow:
    """Return the workflow whose config is being run, for the parts that check or store that config.

    `run_config` passes its own on. MONAI's runner gives a part only its arguments, and the configs of stored
    runs cannot gain one, since their ids are the run's identity. There it is found among the callers.
    """
    if (workflow := _WORKFLOW.get()) is not None:
        return workflow
    for frame, _ in traceback.walk_stack(None):
        if isinstance(caller := frame.f_locals.get("self"), ConfigWorkflow):
            return caller
    raise RuntimeError("run this config with `python -m monai.bundle run` or monai.bundle.ConfigWorkflow")


def build_parts(name: str, overrides: Mapping[str, Any], *ids: str) -> list[Any]:
    """Return these ids of `configs/<name>`, built with `overrides`. Nothing is run."""
    parser = ConfigParser(packaged_config(name) | dict(overrides))
    with _raising_causes():
        return [parser.get_parsed_content(part) for part in ids]


@contextmanager
def _raising_causes() -> Iterator[None]:
    """Raise a refusal, a bad setting or a full disk as such, and leave other errors as they are.

    MONAI wraps all that a component, expression or transform raises in a RuntimeError, and has no switch
    for it. Only the text tells a constructor's ValueError, which is a bad setting, from a fault in a step.
    """
    try:
        yield
    except RuntimeError as wrapped:
        error: BaseException = wrapped
        while type(error) is RuntimeError and error.__cause__ is not None:
            wrapper, error = error, error.__cause__
            if isinstance(error, TypeError | ValueError) and str(wrapper).startswith("Failed to instantiate"):
                raise RefusalError(f"A setting cannot be used: {error}.") from error
        if isinstance(error, RefusalError | OSError):
            raise error  # noqa: B904
        raise
