"""Refusing settings of a config that are mistyped, of the wrong kind, or unusable here."""

import difflib
import json
import re
from collections.abc import Iterator
from typing import Any

import torch

from ..errors import RefusalError
from .files import packaged_config
from .runner import running_workflow

# What MONAI itself reads, so that no other setting has to refer to it.
_RUNNER_IDS = ("_meta_", "save_execute_config")
_KINDS = {bool: "True or False", int: "a whole number", float: "a number", list: "a list"}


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
    valid = {*_ids(packaged), workflow.init_id, workflow.run_id, workflow.final_id}
    references = re.findall(r"@([\w:]+)", json.dumps(config, default=str).replace("#", "::"))
    for key in _ids(config):
        is_referred_to = any(f"{reference}::".startswith(f"{key}::") for reference in references)
        if key not in valid and not is_referred_to:
            close = difflib.get_close_matches(key, sorted(valid), n=1)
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
    """Refuse a device that torch cannot use on this machine."""
    try:
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, TypeError) as error:
        raise RefusalError(
            f"The device {str(device)!r} cannot be used here. Choose cpu, or a GPU that is present: cuda:0."
        ) from error
