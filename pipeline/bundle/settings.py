"""The settings that a config is running with, and refusing those that would be silently ignored."""

import difflib
import inspect
import json
import re
from collections.abc import Iterator
from typing import Any

import torch
from monai.bundle import ConfigWorkflow

from ...bundles import PACKAGED
from ..errors import RefusalError

# What MONAI itself reads, so that no other setting has to refer to it.
_RUNNER_IDS = ("_meta_", "save_execute_config")
_KINDS = {bool: "True or False", int: "a whole number", float: "a number", list: "a list"}


def running_workflow() -> ConfigWorkflow:
    """Return the workflow that is calling. MONAI hands a component its arguments, never the config."""
    for caller in inspect.stack(0):
        if isinstance(workflow := caller.frame.f_locals.get("self"), ConfigWorkflow):
            return workflow
    raise RuntimeError("run this config with `python -m monai.bundle run` or monai.bundle.ConfigWorkflow")


def packaged_config(name: str) -> dict[str, Any]:
    return json.loads((PACKAGED / "configs" / name).read_bytes())


def flattened(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value of a config under its id, such as `train::trainer::max_epochs`."""
    for key, value in config.items():
        if isinstance(value, list) and any(isinstance(each, dict) for each in value):
            value = dict(enumerate(value))
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}::")
        else:
            yield f"{prefix}{key}", value


def _ids(config: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """Yield the ids outside components. A component's constructor refuses unknown arguments itself."""
    for key, value in config.items():
        if key not in _RUNNER_IDS:
            yield prefix + key
            if isinstance(value, dict) and "_target_" not in value and key in ("train", "validate"):
                yield from _ids(value, f"{key}::")


def check_settings(name: str) -> None:
    """Refuse ids that the packaged config `name` lacks and nothing refers to, and values of the wrong kind.

    MONAI's runner takes any override, so a mistyped one would leave the default in force.
    """
    workflow = running_workflow()
    config, packaged = workflow.parser.get(), packaged_config(name)
    known = {*_ids(packaged), workflow.init_id, workflow.run_id, workflow.final_id}
    references = re.findall(r"@([\w:]+)", json.dumps(config, default=str).replace("#", "::"))
    for key in _ids(config):
        if key not in known and not any(f"{each}::".startswith(f"{key}::") for each in references):
            close = difflib.get_close_matches(key, sorted(known), n=1)
            advice = f"Did you mean {close[0]!r}?" if close else f"Its settings are in {name}."
            raise RefusalError(f"The bundle has no setting {key!r}. {advice}")
    check_kinds(config, packaged)
    check_device(workflow.parser.get_parsed_content("device"))


def check_kinds(config: dict[str, Any], packaged: dict[str, Any]) -> None:
    """Refuse a value of another kind than the packaged one."""
    for key, default in packaged.items():
        value = config.get(key, default)
        computed = isinstance(value, str) and value.startswith(("$", "@"))
        fits = type(value) is type(default) or (type(default), type(value)) in ((float, int), (list, tuple))
        if type(default) in _KINDS and not (computed or fits):
            raise RefusalError(f"The setting {key} is {value!r}; it must be {_KINDS[type(default)]}.")


def check_device(device: Any) -> None:
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, TypeError) as error:
        raise RefusalError(
            f"The device {str(device)!r} cannot be used here. Choose cpu, or a GPU that is present: cuda:0."
        ) from error
